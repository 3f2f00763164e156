#pragma once

#include "graph/graph.h"

namespace rillet {

// Merges runs of nodes into single kernels, in a simplified graph and in its regions.
void Fuse(Graph& graph);

}  // namespace rillet
