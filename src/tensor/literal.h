#pragma once

#include "tensor/weight.h"

namespace rillet {

// A constant as files store it: `values` may hold fewer elements than `shape`. The last one then
// repeats, and none at all means zeros. Keeping it so means that only constants in use cost memory.
struct Literal {
  Literal() = default;
  Literal(const Shape& shape, Tensor values) : shape(shape), values(std::move(values)) {}
  explicit Literal(const Tensor& whole) : Literal(whole.shape(), whole) {}

  DType dtype() const { return values.dtype(); }
  // Shares `values` if they are complete.
  Tensor Expand() const;

  Shape shape;
  Constant values;
};

}  // namespace rillet
