#include "ops/array/box_copy.h"

#include "tensor/elements.h"

namespace rillet {

BoxCopy::BoxCopy(DType dtype, const Shape& dims, const Layout& from, const Layout& to) {
  if (dims.elements() == 0) return;
  if (!IsPlain(dtype)) {
    managed_ = std::make_shared<Geometry>(dims, from, to);
    return;
  }
  const size_t size = DTypeSize(dtype);
  plain_ = cpu::StridedCopy(size, dims, from.strides, to.strides);
  from_offset_ = from.first * size;
  to_offset_ = to.first * size;
}

void BoxCopy::RunManaged(const Tensor& from, Tensor& to) const {
  const Geometry& box = *managed_;
  for (int64_t index = 0, count = box.dims.elements(); index < count; ++index) {
    int64_t source = box.from.first;
    int64_t target = box.to.first;
    int64_t rest = index;
    for (int axis = box.dims.rank() - 1; axis >= 0; --axis) {
      source += rest % box.dims[axis] * box.from.strides[axis];
      target += rest % box.dims[axis] * box.to.strides[axis];
      rest /= box.dims[axis];
    }
    CopyElements(from, source, to, target, 1);
  }
}

bool IsContiguous(const Shape& dims, const Shape& strides) {
  int64_t run = 1;
  for (int axis = dims.rank() - 1; axis >= 0; --axis) {
    if (dims[axis] != 1 && strides[axis] != run) return false;
    run *= dims[axis];
  }
  return true;
}

Kernel PrepareBox(PrepareContext& c, const Shape& shape, const Shape& dims, const Layout& from,
                  int input) {
  const bool moves = shape.elements() > 0 && c.shape(input).known();
  if (moves && IsContiguous(dims, from.strides)) {
    c.SetView(0, input, shape, from.first);
    return {};
  }
  c.SetShape(0, shape);
  if (!moves || c.shapes_only()) return {};
  return [input, copy = BoxCopy(c.dtype(input), dims, from, Dense(dims))](RunContext& r) {
    copy.Run(r.input(input), r.output(0), r.pool());
  };
}

Kernel PreparePermuted(PrepareContext& c, const Shape& shape, const Shape& dims,
                       const Shape& order) {
  const Shape strides = Strides(dims);
  Shape box;
  Layout from;
  for (const int64_t axis : order) {
    box.push_back(dims[axis]);
    from.strides.push_back(strides[axis]);
  }
  return PrepareBox(c, shape, box, from);
}

}  // namespace rillet
