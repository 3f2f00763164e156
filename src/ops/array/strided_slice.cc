// Slice, and the StridedSlice family.
#include "ops/array/strided_slice.h"

#include <bit>

#include "graph/graph.h"
#include "ops/op_support.h"

namespace rillet {

SliceMasks::SliceMasks(const PrepareContext& c) : SliceMasks(c.node().attrs) {}

SliceMasks::SliceMasks(const Attrs& attrs)
    : begin_(attrs["begin_mask"].AsInt()),
      end_(attrs["end_mask"].AsInt()),
      ellipsis_(attrs["ellipsis_mask"].AsInt()),
      new_axis_(attrs["new_axis_mask"].AsInt()),
      shrink_(attrs["shrink_axis_mask"].AsInt()) {
  Require((ellipsis_ & (ellipsis_ - 1)) == 0, "an index may hold only one ellipsis");
}

Selection SliceMasks::Select(const Shape& input, const Tensor& begin, const Tensor& end,
                             const Tensor& strides) const {
  Require(begin.rank() == 1 && begin.size() < 32 && begin.shape() == end.shape() &&
              begin.shape() == strides.shape(),
          "begin, end and strides must be vectors of one length below 32, but have shapes ",
          begin.shape(), ", ", end.shape(), " and ", strides.shape());
  const int terms = static_cast<int>(begin.size());
  const int indexed_axes = std::popcount(~(ellipsis_ | new_axis_) & ((uint64_t{1} << terms) - 1));
  Require(indexed_axes <= input.rank(), "shape ", input, " cannot take ", indexed_axes, " indices");

  const Shape input_strides = Strides(input);
  Selection result;
  const auto add_axis = [&](int64_t count, int64_t stride) {
    result.shape.push_back(count);
    result.layout.strides.push_back(stride);
  };
  int axis = 0;
  const auto take_whole = [&](int until) {
    for (; axis < until; ++axis) add_axis(input[axis], input_strides[axis]);
  };
  for (int term = 0; term < terms; ++term) {
    const auto in = [term](int64_t mask) { return (mask >> term & 1) != 0; };
    if (in(ellipsis_)) {
      take_whole(axis + input.rank() - indexed_axes);
      continue;
    }
    if (in(new_axis_)) {
      add_axis(1, 0);
      continue;
    }
    const int64_t dim = input[axis];
    const int64_t step = IntAt(strides, term);
    Require(step != 0, "stride ", term, " must not be zero");
    const auto position = [&](const Tensor& bounds) {
      const int64_t index = IntAt(bounds, term);
      return index < 0 ? index + dim : index;
    };
    int64_t start = 0;
    if (in(shrink_)) {
      Require(step > 0, "a single index cannot have the stride ", step);
      start = position(begin);
      Require(dim < 0 || (start >= 0 && start < dim), "index ", IntAt(begin, term),
              " is out of range for axis ", axis, " of shape ", input);
    } else if (dim < 0) {
      add_axis(kUnknownDim, 0);
    } else {
      const int64_t low = step > 0 ? 0 : -1;
      const int64_t high = low + dim;
      start = in(begin_) ? (step > 0 ? low : high) : std::clamp(position(begin), low, high);
      const int64_t stop =
          in(end_) ? (step > 0 ? high : low) : std::clamp(position(end), low, high);
      const int64_t span = stop - start;
      const bool empty = span == 0 || (span > 0) != (step > 0);
      add_axis(empty ? 0 : span / step + (span % step != 0 ? 1 : 0), step * input_strides[axis]);
    }
    result.layout.first += start * input_strides[axis++];
  }
  take_whole(input.rank());
  return result;
}

void Selection::Assign(const Tensor& value, Tensor& target, ThreadPool& pool) const {
  if (shape.elements() == 0) return;
  Shape from = value.shape();
  while (from.rank() > shape.rank() && from[0] == 1) from.Erase(0);
  BoxCopy(target.dtype(), shape, Broadcast(from, shape), layout).Run(value, target, pool);
}

namespace {

Kernel PrepareSlice(PrepareContext& c) {
  const Shape& input = c.shape(0);
  const Tensor& begin = c.value(1);
  const Tensor& size = c.value(2);
  Require(begin.shape() == Shape{input.rank()} && size.shape() == begin.shape(),
          "begin and size must be vectors of length ", input.rank(), ", but have shapes ",
          begin.shape(), " and ", size.shape());
  Shape shape = input;
  Layout from = Dense(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int64_t dim = input[axis];
    const int64_t start = IntAt(begin, axis);
    const int64_t count = IntAt(size, axis);
    Require(start >= 0 && count >= -1 && (dim < 0 || (start <= dim && count <= dim - start)),
            "begin ", start, " and size ", count, " do not fit axis ", axis, " of shape ", input);
    shape[axis] = count >= 0 || dim < 0 ? count : dim - start;
    from.first += start * from.strides[axis];
  }
  return PrepareBox(c, shape, shape, from);
}

Selection Select(const PrepareContext& c, const Shape& input) {
  return SliceMasks(c).Select(input, c.value(1), c.value(2), c.value(3));
}

Kernel PrepareStridedSlice(PrepareContext& c) {
  const auto [shape, layout] = Select(c, c.shape(0));
  return PrepareBox(c, shape, shape, layout);
}

Kernel PrepareGrad(PrepareContext& c) {
  RequireRank(c.shape(0), 1, "the shape");
  const Shape input = ShapeFromTensor(c.value(0));
  const auto [shape, layout] = Select(c, input);
  Require(shape == c.shape(4), "dy must have shape ", shape, ", but has ", c.shape(4));
  c.SetShape(0, input);
  CopyList copies(c);
  if (shape.elements() < input.elements()) {
    copies.Add(CopyList::kZeros, 0, input, Repeated(input.rank()), Dense(input));
  }
  copies.Add(4, 0, shape, Dense(shape), layout);
  return copies.Finish();
}

Kernel PrepareUpdate(PrepareContext& c) {
  return PrepareChangedCopy(c, [selection = Select(c, c.shape(0))](RunContext& r, Tensor& target) {
    selection.Assign(r.input(4), target, r.pool());
  });
}

const OpRegistration kOps = {
    {"Slice", "input: T, begin: host Index, size: host Index -> output: T", "T: type; Index: type",
     PrepareSlice, kPartialShapes | kMoves},
    {"StridedSlice",
     "input: T, begin: host Index, end: host Index, strides: host Index -> output: T",
     kStridedSliceAttrs, PrepareStridedSlice, kPartialShapes | kMoves},
    {"StridedSliceGrad",
     "shape: host Index, begin: host Index, end: host Index, strides: host Index, dy: T "
     "-> output: T",
     kStridedSliceAttrs, PrepareGrad},
    {"TensorStridedSliceUpdate",
     "input: T, begin: host Index, end: host Index, strides: host Index, value: T -> output: T",
     kStridedSliceAttrs, PrepareUpdate},
};

}  // namespace
}  // namespace rillet
