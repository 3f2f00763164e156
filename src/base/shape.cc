#include "rillet/shape.h"

#include <algorithm>

#include "base/error.h"
#include "base/shape_rules.h"
#include "base/symbols.h"

namespace rillet {
namespace {

void RequireRank(size_t rank) {
  Require(rank <= kMaxRank, "rank ", rank, " is above the limit of ", kMaxRank);
}

}  // namespace

Shape::Shape(std::span<const int64_t> dims) : rank_(static_cast<int>(dims.size())) {
  RequireRank(dims.size());
  std::ranges::copy(dims, dims_);
}

Shape Shape::Filled(int rank, int64_t dim) {
  RequireRank(rank);
  Shape shape;
  shape.rank_ = rank;
  std::ranges::fill(shape, dim);
  return shape;
}

void Shape::Append(const Shape& other) {
  for (int64_t dim : other) push_back(dim);
}

void Shape::Insert(int axis, int64_t dim) {
  RequireRank(rank_ + 1);
  std::copy_backward(dims_ + axis, end(), end() + 1);
  dims_[axis] = dim;
  ++rank_;
}

void Shape::Erase(int axis) {
  std::copy(dims_ + axis + 1, end(), dims_ + axis);
  --rank_;
}

bool Shape::known() const {
  return std::ranges::all_of(*this, [](int64_t dim) { return dim >= 0; });
}

int64_t Shape::Product(int from, int to) const {
  // Zeros are left out of the overflow check, so that any part of an accepted shape is safe too.
  int64_t product = 1;
  bool empty = false;
  for (int axis = from; axis < to; ++axis) {
    if (dims_[axis] < 0) return kUnknownDim;
    if (dims_[axis] == 0) {
      empty = true;
    } else {
      Require(!__builtin_mul_overflow(product, dims_[axis], &product), "shape ", *this,
              " has too many elements");
    }
  }
  return empty ? 0 : product;
}

std::string Shape::ToString() const {
  std::string text = "[";
  for (int axis = 0; axis < rank_; ++axis) {
    const int64_t dim = dims_[axis];
    absl::StrAppend(&text, axis > 0 ? "," : "",
                    IsSymbol(dim)        ? absl::StrCat("s", Symbols::NumberOf(dim))
                    : dim == kUnknownDim ? "?"
                                         : absl::StrCat(dim));
  }
  return text + "]";
}

}  // namespace rillet
