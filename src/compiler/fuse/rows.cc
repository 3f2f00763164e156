#include "compiler/fuse/rows.h"

#include <algorithm>

#include "compiler/match.h"
#include "compiler/passes.h"
#include "compiler/slices.h"
#include "graph/attention.h"
#include "graph/op.h"

namespace rillet {

std::optional<Row> RowPicked(const Node& node) {
  if (!node.op->Has(kMoves) || !node.inputs[0].shape() || !node.outputs[0].shape)
    return std::nullopt;
  const Shape& shape = *node.inputs[0].shape();
  std::vector<AxisSlice> cuts;
  if (node.Is("GatherV2")) {
    const auto axis = ConstantAxis(node.inputs[2], node.inputs[0]);
    const auto indices = ConstantInts(node.inputs[1]);
    if (!axis || !indices || indices->size() != 1 || indices->front() < 0) return std::nullopt;
    cuts.push_back({.axis = *axis, .shrinks = true, .begin = indices->front()});
  } else if (node.Is("StridedSlice")) {
    const auto begin = ConstantInts(node.inputs[1]), end = ConstantInts(node.inputs[2]);
    const auto strides = ConstantInts(node.inputs[3]);
    if (!begin || !end || !strides || begin->size() > kMaxRank) return std::nullopt;
    cuts = ReadSlice(node, Shape(*begin), Shape(*end), Shape(*strides)).value_or(cuts);
    std::erase_if(cuts, [](const AxisSlice& cut) { return cut.axis < 0 || cut.whole(); });
  }
  if (cuts.size() != 1 || shape[cuts[0].axis] == 1) return std::nullopt;
  const std::optional<int64_t> index = cuts[0].OnlyIndex(shape[cuts[0].axis]);
  return index ? std::optional(Row{cuts[0].axis, *index}) : std::nullopt;
}

std::optional<std::vector<int>> InputAxes(const Node& node, int axis) {
  const Shape& shape = *node.outputs[0].shape;
  std::vector<int> axes(node.inputs.size(), kWhole);
  // For an input that may be broadcast.
  const auto follow = [&](size_t input, int own) {
    if (!node.inputs[input].shape()) return false;
    if (own < 0 || (*node.inputs[input].shape())[own] == 1) return true;
    axes[input] = own;
    return (*node.inputs[input].shape())[own] == shape[axis];
  };
  const auto rank_of = [&](size_t input) {
    return node.inputs[input].shape().value_or(Shape()).rank();
  };
  bool apart = true;
  if (node.op->Has(kElementwise)) {
    for (size_t i = 0; i < axes.size(); ++i) apart &= follow(i, axis - shape.rank() + rank_of(i));
  } else if (node.IsOneOf({kLayerNormOp, kRmsNormOp, "Softmax", "LogSoftmax"})) {
    apart = axis + 1 < shape.rank() && follow(0, axis);
  } else if (node.Is(kFusedMatMulOp)) {
    apart = axis < rank_of(0) - node.attrs["summed_axes"].AsInt() && follow(0, axis);
    if (apart && axes.size() > kResidualInput)
      apart = node.inputs[kResidualInput].shape() == shape && follow(kResidualInput, axis);
  } else if (IsReshape(node)) {
    // Its sizes must all be the input's, since the output's are about to go.
    const Shape& source = *node.inputs[0].shape();
    const auto at_hand = [&](int64_t dim) {
      return dim >= 0 || einsum::Contains(source.From(axis + 1), dim);
    };
    apart = axis < source.rank() && source.Slice(0, axis + 1) == shape.Slice(0, axis + 1) &&
            std::ranges::all_of(shape.From(axis + 1), at_hand) && follow(0, axis);
  } else if (const auto order = Permutation(node)) {
    apart = follow(0, static_cast<int>((*order)[axis]));
  } else if (node.Is(kAttentionOp)) {
    const int64_t row = node.attrs["row_axis"].AsInt();
    const std::vector<int64_t> query_axes = node.attrs["query_axes"].AsInts();
    const auto own = std::ranges::find(query_axes, row);
    apart = node.attrs["output_axes"].AsInts()[axis] == row && own != query_axes.end() &&
            node.attrs["heads"].AsInts()[1] < 0 &&
            follow(0, static_cast<int>(own - query_axes.begin()));
    for (size_t i = 3; apart && i < axes.size(); ++i)
      apart = follow(i, static_cast<int>(row - node.attrs["rank"].AsInt()) + rank_of(i));
  } else {
    apart = false;
  }
  return apart ? std::optional(axes) : std::nullopt;
}

}  // namespace rillet
