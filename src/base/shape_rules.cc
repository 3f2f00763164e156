#include "base/shape_rules.h"

#include <algorithm>

#include "base/error.h"

namespace rillet {

int64_t AddDims(int64_t a, int64_t b) {
  if (a < 0 || b < 0) return kUnknownDim;
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "dimension ", a, " + ", b, " is too large");
  return sum;
}

int64_t MultiplyDims(int64_t a, int64_t b) { return Shape{a, b}.elements(); }

bool Compatible(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return true;
  return std::ranges::equal(*a, *b, [](int64_t x, int64_t y) { return Compatible(x, y); });
}

int64_t MergeDims(int64_t a, int64_t b, std::string_view what) {
  Require(Compatible(a, b), what, " must be equal, but are ", a, " and ", b);
  return std::max(a, b);
}

Shape MergeShapes(const Shape& a, const Shape& b, std::string_view what) {
  Require(Compatible(a, b), what, " must be equal, but are ", a, " and ", b);
  Shape merged = a;
  for (int axis = 0; axis < a.rank(); ++axis) merged[axis] = std::max(a[axis], b[axis]);
  return merged;
}

PartialShape CommonShape(const PartialShape& a, const PartialShape& b) {
  if (!a || !b || a->rank() != b->rank()) return std::nullopt;
  Shape common = *a;
  for (int axis = 0; axis < common.rank(); ++axis) {
    if (common[axis] != (*b)[axis]) common[axis] = kUnknownDim;
  }
  return common;
}

Shape BroadcastShapes(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.rank() >= b.rank();
  Shape result = a_is_longer ? a : b;
  const Shape& shorter = a_is_longer ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& dim = result[result.rank() - shorter.rank() + axis];
    const int64_t other = shorter[axis];
    if (other == 1) continue;
    Require(dim == 1 || Compatible(dim, other), "shapes ", a, " and ", b, " do not broadcast");
    dim = dim == 1 ? other : std::max(dim, other);
  }
  return result;
}

int NormalizeAxis(int64_t axis, int rank) {
  Require(axis >= -rank && axis < rank, "axis ", axis, " is not in [", -rank, ", ", rank, ")");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void RequireRank(const Shape& shape, int rank, std::string_view what) {
  Require(shape.rank() == rank, what, " must have rank ", rank, ", but has shape ", shape);
}

void RequireMinRank(const Shape& shape, int rank, std::string_view what) {
  Require(shape.rank() >= rank, what, " must have rank ", rank, " or more, but has shape ", shape);
}

Shape Strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

std::string ToString(const PartialShape& shape) { return shape ? shape->ToString() : "any shape"; }

}  // namespace rillet
