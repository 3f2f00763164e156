// What the ops that read lists and the ops that make them share.
#pragma once

#include "graph/list_fact.h"
#include "ops/list/sequence.h"

namespace rillet {

// An element shape as ops take it: -1 for any shape, or a vector with -1 for any dimension.
inline PartialShape ElementShapeFrom(const Tensor& tensor) {
  if (tensor.rank() == 0 && IntScalar(tensor) == -1) return std::nullopt;
  RequireRank(tensor.shape(), 1, "an element shape other than -1");
  Shape shape;
  for (int64_t axis = 0; axis < tensor.size(); ++axis) {
    shape.push_back(IntAt(tensor, axis));
    Require(shape.back() >= kUnknownDim, "dimension ", shape.back(), " must be -1 or more");
  }
  return shape;
}

// The element shape that an input gives on every run, if there is one. A malformed one is left for
// the kernel to refuse, since it may never run.
inline PartialShape ConstantElementShape(const PrepareContext& c, int input) {
  const Tensor* value = c.constant(input);
  if (value == nullptr || value->rank() != 1 || value->size() > kMaxRank) return std::nullopt;
  Shape shape(Ints(*value));
  for (int64_t& dim : shape) dim = std::max(dim, kUnknownDim);
  return shape;
}

inline const TensorList& ListOf(const Tensor& tensor) {
  Require(tensor.size() == 1, "expected one list, but got shape ", tensor.shape());
  return ObjectOf<TensorList>(tensor);
}

inline const TensorList& ListOf(const Tensor& tensor, DType dtype) {
  const TensorList& list = ListOf(tensor);
  Require(list.dtype == dtype, "the list holds ", list.dtype, ", not ", dtype);
  return list;
}

// Makes output 0 the list of input 0, and returns it for changing. It is copied only if something
// else can still see it.
inline TensorList& EditList(RunContext& r) {
  Tensor tensor = r.Keep(0);
  const TensorList& list = ListOf(tensor);
  if (!tensor.unique() || HandleOf(tensor).use_count() > 1 || tensor.rank() > 0) {
    tensor = HandleTensor(DType::kVariant, std::make_shared<TensorList>(list));
  }
  auto& editable = static_cast<TensorList&>(*HandleOf(tensor));
  r.SetOutput(0, std::move(tensor));
  return editable;
}

}  // namespace rillet
