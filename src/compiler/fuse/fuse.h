#pragma once

#include "graph/graph.h"

namespace rillet {

// Some fused ops have kernels only for the CPU.
enum class FuseFor { kCpu, kGpu };

// These merge runs of nodes into single kernels, in a simplified graph and in its regions.
void FuseForCpu(Graph& graph, int threads);
void FuseForGpu(Graph& graph);

}  // namespace rillet
