#pragma once

#include "graph/graph.h"

namespace rillet {

// Turns a product, its scaling and masking, a softmax and a second product into one
// `_RilletAttention`. The transposes around them become strides.
void FuseAttention(Graph& graph);

}  // namespace rillet
