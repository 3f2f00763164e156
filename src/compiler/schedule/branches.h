#pragma once

#include "graph/graph.h"

namespace rillet {

// Moves independent branches into the regions of a kParallelOp node, where running them side by
// side should be quicker than splitting each of their steps over the `threads`.
void SplitBranches(Graph& graph, int threads);

}  // namespace rillet
