#include "ops/sparse/sparse_tensor.h"

#include <numeric>

#include "absl/strings/str_join.h"

namespace rillet {
namespace {

[[noreturn]] void FailIndex(int64_t entry, Coordinates index, std::string_view problem) {
  Fail(Code::kInvalidArgument, "indices[", entry, "] = [", absl::StrJoin(index, ","), "] ",
       problem);
}

}  // namespace

std::strong_ordering Compare(Coordinates a, Coordinates b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
}

SparseTensor::SparseTensor(const Tensor& indices, const Tensor& values, const Tensor& dense_shape)
    : values_(&values) {
  Require(values.rank() == 1 && dense_shape.rank() == 1 &&
              indices.shape() == Shape{values.size(), dense_shape.size()},
          "a sparse tensor's indices, values and shape must be [n, rank], [n] and [rank], but are ",
          indices.shape(), ", ", values.shape(), " and ", dense_shape.shape());
  shape_ = ShapeFromTensor(dense_shape);
  indices_ = indices.dtype() == DType::kInt64
                 ? indices.Borrow()
                 : IntTensor(DType::kInt64, indices.shape(), Ints(indices));
}

void SparseTensor::RequireInBounds() const {
  for (int64_t entry = 0; entry < count(); ++entry) {
    for (int axis = 0; axis < rank(); ++axis) {
      if (index(entry)[axis] < 0 || index(entry)[axis] >= shape_[axis]) {
        FailIndex(entry, index(entry), "is out of bounds for shape " + shape_.ToString());
      }
    }
  }
}

void SparseTensor::RequireOrdered() const {
  for (int64_t entry = 1; entry < count(); ++entry) {
    const auto order = Compare(index(entry - 1), index(entry));
    if (std::is_eq(order)) FailIndex(entry, index(entry), "is repeated");
    if (std::is_gt(order)) FailIndex(entry, index(entry), "is out of order; SparseReorder sorts");
  }
}

std::strong_ordering SparseTensor::CompareOn(const Shape& axes, int64_t a, int64_t b) const {
  for (const int64_t axis : axes) {
    if (index(a)[axis] != index(b)[axis]) return index(a)[axis] <=> index(b)[axis];
  }
  return std::strong_ordering::equal;
}

std::vector<int64_t> SparseTensor::Sorted(const Shape& axes) const {
  std::vector<int64_t> order(count());
  std::iota(order.begin(), order.end(), int64_t{0});
  const auto before = [&](int64_t a, int64_t b) { return std::is_lt(CompareOn(axes, a, b)); };
  if (!std::ranges::is_sorted(order, before)) std::ranges::stable_sort(order, before);
  return order;
}

void SparseTensor::ForEachGroup(std::span<const int64_t> order, const Shape& axes,
                                absl::FunctionRef<void(std::span<const int64_t>)> visit) const {
  while (!order.empty()) {
    size_t size = 1;
    while (size < order.size() && std::is_eq(CompareOn(axes, order[0], order[size]))) ++size;
    visit(order.first(size));
    order = order.subspan(size);
  }
}

Shape SparseTensor::FirstAxes(int count) {
  Shape axes = Shape::Filled(count, 0);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

int64_t Offset(Coordinates index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

void Unravel(int64_t offset, const Shape& strides, int64_t* index) {
  for (const int64_t stride : strides) {
    *index++ = offset / stride;
    offset %= stride;
  }
}

void OutputShape(RunContext& r, int output, const Shape& shape) {
  std::ranges::copy(shape, r.Allocate(output, {shape.rank()}).data<int64_t>());
}

}  // namespace rillet
