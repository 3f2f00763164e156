#pragma once

#include "graph/graph.h"

namespace rillet {

// In TensorFlow, InplaceUpdate, InplaceAdd and InplaceSub change their input's own buffer. Here
// tensors are values, so this refuses a lowered graph that could tell: one that uses such an input
// again afterwards, or takes it from a variable.
void RefuseVisibleAliasing(const Graph& graph);

}  // namespace rillet
