// Reading and moving elements of any dtype, without a template for each.
#pragma once

#include <cstdint>
#include <vector>

#include "rillet/tensor.h"

namespace rillet {

inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 40;

// Positions and counts are in elements. The caller checks them, and that the dtypes are equal.
void CopyElements(const Tensor& from, int64_t from_first, Tensor& to, int64_t to_first,
                  int64_t count);
// Repeats element `index` of `from`.
void FillElements(const Tensor& from, int64_t index, Tensor& to, int64_t to_first, int64_t count);
// Zeros, empty strings or null handles.
void ZeroElements(Tensor& to, int64_t first, int64_t count);

// Equal dtype, shape and bits. Handles are equal when they point to one object.
bool Identical(const Tensor& a, const Tensor& b);

// Elements of a tensor of any integer dtype, or bool.
int64_t IntAt(const Tensor& tensor, int64_t index);
std::vector<int64_t> Ints(const Tensor& tensor);
// The only element.
int64_t IntScalar(const Tensor& tensor);
// A vector's elements as dimensions, none of them negative.
Shape ShapeFromTensor(const Tensor& tensor);

// An int32 or int64 tensor. A value that does not fit is an error.
Tensor IntTensor(DType dtype, const Shape& shape, std::span<const int64_t> values);

}  // namespace rillet
