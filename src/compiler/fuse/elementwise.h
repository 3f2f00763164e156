#pragma once

#include "graph/graph.h"

namespace rillet {

// Merges connected elementwise nodes into kChainOp nodes, so that what passes between them never
// leaves the cache.
void FuseChains(Graph& graph);

}  // namespace rillet
