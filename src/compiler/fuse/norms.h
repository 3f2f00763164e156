#pragma once

#include "graph/graph.h"

namespace rillet {

// Turns each layer normalisation over the last axis into one `_RilletLayerNorm`.
void FuseLayerNorms(Graph& graph);

}  // namespace rillet
