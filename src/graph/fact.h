#pragma once

#include "base/shape_rules.h"
#include "rillet/tensor.h"
#include "tensor/weight.h"

namespace rillet {

// What holds for a value on every run of a plan.
struct Fact {
  static Fact Of(const Tensor& constant) { return Of(Constant(constant)); }
  static Fact Of(const Constant& constant) {
    return {constant.dtype(), constant.shape(), constant.tensor(), {}, constant.weight()};
  }

  bool is_constant() const { return value.valid() || weight; }
  // A constant's elements. Weights may have to be unpacked, so check the shape first.
  Tensor Read() const { return value.valid() || !weight ? value : weight.Read(); }
  // The same fact, of a value that varies.
  Fact Varying() const { return {dtype, shape, {}, element_shape}; }

  DType dtype = DType::kInvalid;
  PartialShape shape;
  // Valid for a constant, unless that is a weight. A plan's weights have it too if a kernel reads
  // them as they are.
  Tensor value;
  // For a list: the shape of every element that can be read from it.
  PartialShape element_shape;
  // Set for a large float32 constant.
  Weight weight;
};

// What holds for a value that is sometimes one and sometimes the other.
Fact CommonFact(const Fact& a, const Fact& b);

}  // namespace rillet
