#pragma once

#include "graph/graph.h"

namespace rillet {

// Describes a Slice or StridedSlice whose position depends on data, as `x[:, i]` does, but whose
// sizes may not. Without this, nothing after a decoder's read of its last token would have a shape.
// It throws if the node is sure to fail.
void InferMovingSlice(Node& node);

}  // namespace rillet
