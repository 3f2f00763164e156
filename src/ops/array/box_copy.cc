#include "ops/array/box_copy.h"

#include "base/error.h"
#include "tensor/elements.h"
#include "tensor/possible_tensor.h"

namespace rillet {

Layout Broadcast(const Shape& from, const Shape& to) {
  Require(from.rank() <= to.rank(), "cannot broadcast shape ", from, " to ", to);
  const Shape strides = Strides(from);
  Layout layout = Repeated(to.rank());
  for (int axis = 0, target = to.rank() - from.rank(); axis < from.rank(); ++axis, ++target) {
    if (from[axis] == 1) continue;
    Require(Compatible(from[axis], to[target]), "cannot broadcast shape ", from, " to ", to);
    layout.strides[target] = strides[axis];
  }
  return layout;
}

BoxCopy::BoxCopy(DType dtype, const Shape& dims, const Layout& from, const Layout& to) {
  if (dims.elements() == 0) return;
  RequirePossibleTensor(dtype, dims);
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
  const int last = box.dims.rank() - 1;
  const bool in_runs = last >= 0 && box.to.strides[last] == 1 &&
                       (box.from.strides[last] == 0 || box.from.strides[last] == 1);
  const int64_t run = in_runs ? box.dims[last] : 1;
  const auto copy = in_runs && box.from.strides[last] == 0 ? FillElements : CopyElements;
  for (int64_t index = 0, count = box.dims.elements(); index < count; index += run) {
    int64_t source = box.from.first;
    int64_t target = box.to.first;
    int64_t rest = index;
    for (int axis = last; axis >= 0; --axis) {
      source += rest % box.dims[axis] * box.from.strides[axis];
      target += rest % box.dims[axis] * box.to.strides[axis];
      rest /= box.dims[axis];
    }
    copy(from, source, to, target, run);
  }
}

void CopyList::Add(int source, int output, const Shape& dims, const Layout& from,
                   const Layout& to) {
  if (context_.shapes_only() || dims.elements() == 0) return;
  const DType dtype = context_.output_dtype(output);
  copies_.entries.push_back({source, output, BoxCopy(dtype, dims, from, to), dims, from, to});
  if (source == kZeros && !copies_.zero.valid()) copies_.zero = Tensor::Zeros(dtype, {});
}

Kernel CopyList::Finish() {
  if (copies_.entries.empty()) return {};
  return std::move(copies_);
}

void BoxCopies::operator()(RunContext& r) const {
  for (const Entry& entry : entries) {
    Tensor& to = r.output(entry.output);
    const Tensor& other = entry.source == CopyList::kZeros ? zero : to;
    entry.copy.Run(entry.source >= 0 ? r.input(entry.source) : other, to, r.pool());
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
  CopyList copies(c);
  copies.Add(input, 0, dims, from, Dense(dims));
  return copies.Finish();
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

Kernel PrepareChangedCopy(PrepareContext& c, std::function<void(RunContext&, Tensor&)> change) {
  // A small output belongs in the arena. A large one is better changed in place when nothing else
  // needs the input, or a loop that updates one row at a time would take quadratic time.
  constexpr int64_t kMaxCopiedElements = 16384;
  if (c.shape(0).elements() <= kMaxCopiedElements) {
    c.SetShape(0, c.shape(0));
    return [change = std::move(change)](RunContext& r) {
      CopyElements(r.input(0), 0, r.output(0), 0, r.input(0).size());
      change(r, r.output(0));
    };
  }
  c.Promise(0, c.shape(0));
  return [change = std::move(change)](RunContext& r) {
    Tensor value = r.Keep(0);
    if (!value.unique()) value = value.Clone();
    change(r, value);
    r.SetOutput(0, std::move(value));
  };
}

}  // namespace rillet
