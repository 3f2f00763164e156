#include "compiler/simplify/moving_slices.h"

#include <optional>

#include "ops/array/strided_slice.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

// A vector of integers. Those that depend on data are 0, and have their bits set in `open`.
struct Bounds {
  bool is_open(int index) const { return (open >> index & 1) != 0; }

  Tensor values;
  int64_t open = 0;
};

std::optional<Bounds> BoundsOf(Value vector) {
  const Fact& fact = vector.fact();
  if (!IsKnown(fact.shape) || fact.shape->rank() != 1 || (*fact.shape)[0] >= 32)
    return std::nullopt;
  if (fact.value.valid()) return Bounds{fact.value};
  Bounds bounds = {Tensor::Zeros(DType::kInt64, *fact.shape)};
  const Node& node = *vector.node;
  for (int64_t index = 0; index < bounds.values.size(); ++index) {
    if (node.Is("Pack") && node.inputs[index].fact().value.valid()) {
      bounds.values.data<int64_t>()[index] = IntScalar(node.inputs[index].fact().value);
    } else {
      bounds.open |= int64_t{1} << index;
    }
  }
  return bounds;
}

}  // namespace

void InferMovingSlice(Node& node) {
  if (!node.Is("Slice") && !node.Is("StridedSlice")) return;
  const PartialShape& input = node.inputs[0].fact().shape;
  const std::optional<Bounds> begin = BoundsOf(node.inputs[1]);
  const std::optional<Bounds> other = BoundsOf(node.inputs[2]);
  if (!input || !begin || !other) return;
  if (node.Is("StridedSlice")) {
    const Tensor& strides = node.inputs[3].fact().value;
    if (!strides.valid()) return;
    node.outputs[0].shape =
        SliceMasks(node.attrs)
            .Select(*input, begin->values, other->values, strides, begin->open, other->open)
            .shape;
  } else if (other->values.size() == input->rank() && begin->values.size() == input->rank()) {
    Shape shape = *input;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t size = IntAt(other->values, axis);
      const bool whole = size == -1 && !begin->is_open(axis) && IntAt(begin->values, axis) == 0;
      // Any larger size fails when it runs, and must not make later steps reserve room for it.
      const bool fits = size >= 0 && (shape[axis] < 0 || size <= shape[axis]);
      if (!whole) shape[axis] = fits && !other->is_open(axis) ? size : kUnknownDim;
    }
    std::ignore = shape.elements();
    node.outputs[0].shape = shape;
  }
}

}  // namespace rillet
