#pragma once

#include "base/shape_rules.h"
#include "rillet/tensor.h"

namespace rillet {

// What holds for a value on every run of a plan.
struct Fact {
  static Fact Of(const Tensor& constant) { return {constant.dtype(), constant.shape(), constant}; }

  DType dtype = DType::kInvalid;
  PartialShape shape;
  // Valid if the value is constant.
  Tensor value;
  // For a list: the shape of every element that can be read from it.
  PartialShape element_shape;
};

// What holds for a value that is sometimes one and sometimes the other.
Fact CommonFact(const Fact& a, const Fact& b);

}  // namespace rillet
