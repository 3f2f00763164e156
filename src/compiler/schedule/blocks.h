#pragma once

#include "graph/graph.h"

namespace rillet {

// Joins fused depthwise convolutions of large images with the dense ones around them.
void FuseBlocks(Graph& graph);

}  // namespace rillet
