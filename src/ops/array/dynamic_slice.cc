// XLA's slices, with which decoding loops keep their caches. The start is data and not a host
// input, so one kernel serves every pass. A start is clamped so that the slice fits.
#include <algorithm>

#include "ops/array/box_copy.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

// A box of fixed size that can be anywhere in input 0.
class MovingBox {
 public:
  MovingBox(const PrepareContext& c, const Shape& size, int start_input)
      : room_(c.shape(0)), start_input_(start_input) {
    const Shape& whole = c.shape(0);
    if (!IsPlain(c.dtype(0))) Fail(Code::kUnimplemented, "XLA has no tensors of ", c.dtype(0));
    Require(c.dtype(start_input) == DType::kInt32 || c.dtype(start_input) == DType::kInt64,
            "the start must be int32 or int64, but is ", c.dtype(start_input));
    Require(c.shape(start_input).rank() == 1 && Compatible(c.shape(start_input)[0], whole.rank()),
            "the start must be a vector of length ", whole.rank(), ", but has shape ",
            c.shape(start_input));
    Require(size.rank() == whole.rank(), "a slice of shape ", size, " does not fit in ", whole);
    for (int axis = 0; axis < whole.rank(); ++axis) {
      if (whole[axis] < 0 || size[axis] < 0) continue;
      room_[axis] -= size[axis];
      Require(room_[axis] >= 0, "a slice of shape ", size, " does not fit in ", whole);
    }
    if (whole.known()) strides_ = Strides(whole);
    element_size_ = static_cast<int64_t>(DTypeSize(c.dtype(0)));
  }

  // Of the box's first element, in bytes.
  int64_t Offset(const RunContext& r) const {
    int64_t first = 0;
    for (int axis = 0; axis < room_.rank(); ++axis) {
      const int64_t start = IntAt(r.input(start_input_), axis);
      first += std::clamp<int64_t>(start, 0, room_[axis]) * strides_[axis];
    }
    return first * element_size_;
  }

 private:
  // The greatest start along each axis.
  Shape room_;
  Shape strides_;
  int start_input_;
  int64_t element_size_ = 0;
};

Kernel PrepareSlice(PrepareContext& c) {
  RequireRank(c.shape(2), 1, "the size");
  const Shape size = ShapeFromTensor(c.value(2));
  const MovingBox box(c, size, 1);
  c.SetShape(0, size);
  if (c.shapes_only() || size.elements() == 0) return {};
  const cpu::StridedCopy copy(DTypeSize(c.dtype(0)), size, Strides(c.shape(0)), Strides(size));
  return [box, copy](RunContext& r) { copy.Run(r.in(0) + box.Offset(r), r.out(0), r.pool()); };
}

Kernel PrepareUpdate(PrepareContext& c) {
  const Shape& size = c.shape(1);
  const MovingBox box(c, size, 2);
  if (!c.shape(0).known() || !size.known()) {
    c.Promise(0, c.shape(0));
    return {};
  }
  if (size.elements() == 0) {
    c.SetView(0, 0, c.shape(0));
    return {};
  }
  const cpu::StridedCopy copy(DTypeSize(c.dtype(0)), size, Strides(size), Strides(c.shape(0)));
  return PrepareChangedCopy(c, [box, copy](RunContext& r, Tensor& target) {
    copy.Run(r.in(1), target.data() + box.Offset(r), r.pool());
  });
}

const OpRegistration kOps = {
    {"XlaDynamicSlice",
     "input: T, start_indices: Tindices, size_indices: host Tindices -> output: T",
     "T: type; Tindices: type", PrepareSlice, kPartialShapes},
    {"XlaDynamicUpdateSlice", "input: T, update: T, indices: Tindices -> output: T",
     "T: type; Tindices: type", PrepareUpdate, kPartialShapes},
};

}  // namespace
}  // namespace rillet
