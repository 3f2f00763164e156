// What lists and TensorArrays have in common: joining items into a tensor, and cutting one up.
#pragma once

#include <span>
#include <vector>

#include "ops/op_support.h"
#include "tensor/list.h"

namespace rillet {

// What is known of a shape that both describe. A conflict is an error.
PartialShape Refine(const PartialShape& a, const PartialShape& b);
// `certain`, with the detail of `claimed` unless they conflict.
PartialShape RefineIfCompatible(const PartialShape& certain, const PartialShape& claimed);

PartialShape WithLeadingDim(int64_t dim, const PartialShape& shape);
PartialShape WithoutLeadingDim(const PartialShape& shape);
// The length of a vector, if that is certain.
int64_t LengthOf(const Fact& vector);

// The value of an int32 input that must be a scalar.
int64_t ScalarInput(const RunContext& r, int input, std::string_view what);
// The elements of an input that must be a vector.
template <class T>
std::span<const T> VectorInput(const RunContext& r, int input, std::string_view what) {
  RequireRank(r.input(input).shape(), 1, what);
  return r.input(input).values<T>();
}

void RequireElementShape(const Shape& shape, const PartialShape& expected);
// An error unless the shape is wholly known, as that of an element which was never set must be.
const Shape& RequireKnown(const PartialShape& element_shape);

// A view of one slice along the first axis.
Tensor Row(const Tensor& tensor, int64_t index);
// Views of consecutive runs along the first axis, which `lengths` must cover.
std::vector<Tensor> SplitRows(const Tensor& tensor, std::span<const int64_t> lengths);

// In both, the items have the output's dtype, and invalid ones count as zeros.

// Output 0 becomes the items under a new first axis. They must all have one shape, which is
// compatible with `element_shape`.
void StackItems(RunContext& r, std::span<const Tensor> items, PartialShape element_shape);
// Output 0 becomes the items joined along their first axis, and output 1 their lengths. `rest`
// describes the other axes, and `unset_length` gives an invalid item's length.
void ConcatItems(RunContext& r, std::span<const Tensor> items, PartialShape rest,
                 absl::FunctionRef<int64_t(int64_t index)> unset_length);

}  // namespace rillet
