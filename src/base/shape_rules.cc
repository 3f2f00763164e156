#include "base/shape_rules.h"

#include <algorithm>

#include "base/error.h"
#include "base/symbols.h"

namespace rillet {
namespace {

// The table, if it can say more of these dims, one of which is open.
Symbols* TableFor(int64_t a, int64_t b) {
  return (a >= 0 || IsSymbol(a)) && (b >= 0 || IsSymbol(b)) ? Symbols::Current() : nullptr;
}

int64_t AsDim(int64_t value) { return value >= 0 || IsSymbol(value) ? value : kUnknownDim; }

// Of two dims that are equal, the one that says more.
int64_t Better(int64_t a, int64_t b) {
  return a == kUnknownDim ? b : b == kUnknownDim ? a : std::max(a, b);
}

}  // namespace

int64_t AddDims(int64_t a, int64_t b) {
  if (a < 0 || b < 0) {
    Symbols* symbols = TableFor(a, b);
    return symbols != nullptr ? AsDim(symbols->Add(a, b)) : kUnknownDim;
  }
  int64_t sum = 0;
  Require(!__builtin_add_overflow(a, b, &sum), "dimension ", a, " + ", b, " is too large");
  return sum;
}

int64_t MultiplyDims(int64_t a, int64_t b) {
  if (a >= 0 && b >= 0) return Shape{a, b}.elements();
  Symbols* symbols = TableFor(a, b);
  return symbols != nullptr ? AsDim(symbols->Multiply(a, b)) : kUnknownDim;
}

int64_t CountElements(const Shape& shape) {
  int64_t numbers = 1, open = 1;
  for (const int64_t dim : shape) {
    int64_t& product = dim >= 0 ? numbers : open;
    product = product == 1 ? dim : MultiplyDims(product, dim);
  }
  return MultiplyDims(numbers, open);
}

int64_t DivideOpenDim(int64_t dim, int64_t offset, int64_t divisor) {
  Symbols* symbols = TableFor(dim, 0);
  return symbols != nullptr ? AsDim(symbols->FloorDivide(symbols->Add(dim, offset), divisor))
                            : kUnknownDim;
}

int64_t LeastSize(int64_t dim) {
  if (dim >= 0) return dim;
  const Symbols* symbols = TableFor(dim, 0);
  return symbols != nullptr ? std::max<int64_t>(symbols->LowerBound(dim).value_or(0), 0) : 0;
}

int64_t SamePaddingBefore(int64_t input, int64_t extent, int64_t stride) {
  const int64_t last_start = std::max<int64_t>(CeilDiv(input, stride) - 1, 0) * stride;
  return std::max<int64_t>(AddDims(last_start, extent) - input, 0) / 2;
}

bool Compatible(const PartialShape& a, const PartialShape& b) {
  if (!a || !b) return true;
  return std::ranges::equal(*a, *b, [](int64_t x, int64_t y) { return Compatible(x, y); });
}

int64_t MergeDims(int64_t a, int64_t b, std::string_view what) {
  Require(Compatible(a, b), what, " must be equal, but are ", a, " and ", b);
  return Better(a, b);
}

Shape MergeShapes(const Shape& a, const Shape& b, std::string_view what) {
  Require(Compatible(a, b), what, " must be equal, but are ", a, " and ", b);
  Shape merged = a;
  for (int axis = 0; axis < a.rank(); ++axis) merged[axis] = Better(a[axis], b[axis]);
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
    if (dim == 1 || dim == other || other >= 0) {
      dim = other;
    } else if (dim < 0 && LeastSize(dim) < 2) {
      // Either may turn out to be 1.
      dim = LeastSize(other) < 2 ? kUnknownDim : other;
    }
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
