// The index expression of a StridedSlice, for reasoning about open dims.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace rillet {

// What becomes of one axis. Bounds are numbers, symbols or Symbols::kNothing.
struct AxisSlice {
  bool whole() const {
    return axis >= 0 && !shrinks && begin.value_or(0) == 0 && !end && step == 1;
  }
  // The position that it keeps, perhaps from the end, if it keeps one of an axis of this size.
  std::optional<int64_t> OnlyIndex(int64_t dim) const;

  // Of the input; -1 for a new axis.
  int axis = -1;
  bool shrinks = false;
  // Empty where they are left out.
  std::optional<int64_t> begin, end;
  int64_t step = 1;
};

// In the order of the output, given what inputs 1 to 3 hold. Empty if they do not fit the input.
std::optional<std::vector<AxisSlice>> ReadSlice(const Node& node, const Shape& begin,
                                                const Shape& end, const Shape& strides);

}  // namespace rillet
