#include "compiler/slices.h"

#include <bit>

namespace rillet {

std::optional<int64_t> AxisSlice::OnlyIndex(int64_t dim) const {
  const int64_t index = begin.value_or(0);
  if (axis < 0 || step != 1 || index < -LeastSize(dim) || index >= LeastSize(dim))
    return std::nullopt;
  if (shrinks || (index == -1 ? !end : end == index + 1)) return index;
  return std::nullopt;
}

std::optional<std::vector<AxisSlice>> ReadSlice(const Node& node, const Shape& begin,
                                                const Shape& end, const Shape& strides) {
  const int terms = begin.rank();
  if (!node.inputs[0].shape() || end.rank() != terms || strides.rank() != terms)
    return std::nullopt;
  const auto mask = [&](const char* name) {
    return static_cast<uint64_t>(node.attrs[name].AsInt()) & ((uint64_t{1} << terms) - 1);
  };
  const uint64_t ellipsis = mask("ellipsis_mask"), new_axes = mask("new_axis_mask");
  const uint64_t shrinks = mask("shrink_axis_mask");
  const uint64_t no_begin = mask("begin_mask") & ~shrinks, no_end = mask("end_mask");
  const int rank = node.inputs[0].shape()->rank();
  const int spare = rank - terms + std::popcount(ellipsis | new_axes);
  if (spare < 0 || std::popcount(ellipsis) > 1) return std::nullopt;

  std::vector<AxisSlice> slices;
  int axis = 0;
  for (int term = 0; term < terms; ++term) {
    const auto in = [term](uint64_t bits) { return (bits >> term & 1) != 0; };
    if (in(ellipsis)) {
      for (int i = 0; i < spare; ++i) slices.push_back({axis++});
    } else if (in(new_axes)) {
      slices.emplace_back();
    } else {
      AxisSlice& slice = slices.emplace_back(AxisSlice{.axis = axis++, .shrinks = in(shrinks)});
      if (!in(no_begin)) slice.begin = begin[term];
      if (!in(no_end)) slice.end = end[term];
      slice.step = strides[term];
    }
  }
  while (axis < rank) slices.push_back({axis++});
  return slices;
}

}  // namespace rillet
