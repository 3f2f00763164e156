// What Fact::element_shape says of a list that has no elements yet.
#pragma once

#include "base/shape_rules.h"

namespace rillet {

// For a list from which nothing can be read until something is written: its element shape is then
// that of the writes alone. Keras makes such lists for an RNN's outputs, with an unknown batch
// size.
inline PartialShape UnwrittenElements() { return Shape{kUnknownDim - 1}; }

inline PartialShape CommonElementShape(const PartialShape& a, const PartialShape& b) {
  if (a == UnwrittenElements()) return b;
  return b == UnwrittenElements() ? a : CommonShape(a, b);
}

// The fact as an ordinary shape.
inline PartialShape ReadableShape(const PartialShape& element_shape) {
  return element_shape == UnwrittenElements() ? std::nullopt : element_shape;
}

}  // namespace rillet
