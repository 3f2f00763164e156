// Which of a graph's constants are sealed; see tensor/stored_weights.h.
#pragma once

#include "graph/graph.h"

namespace rillet {

// Whether that input is the weights of a convolution or product. Passes look only at their shape.
bool IsWeightsInput(const Node& node, size_t input);

// Who is going to use a graph.
enum class SealedFor { kPasses, kCpuKernels, kOtherDevices };

// Seals the constants that no user reads but through their packed form, and unseals all others.
// This changes the regions in place, so no graph that is still in use may share them.
void SealWeights(Graph& graph, SealedFor users);

}  // namespace rillet
