#pragma once

#include "graph/graph.h"

namespace rillet {

// In TensorFlow, InplaceUpdate, InplaceAdd and InplaceSub change their input's own buffer. Here
// tensors are values, so this refuses a lowered graph that could tell: one that can still see such
// an input afterwards, in the same region or another, in a later pass of a loop, or in a variable.
void RefuseVisibleAliasing(const Graph& graph);

}  // namespace rillet
