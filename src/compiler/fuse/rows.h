// Which ops treat the positions along an axis apart.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace rillet {

// Of an input that is needed whole.
inline constexpr int kWhole = -1;

// One position along one axis. It is sure to exist, and is counted from the end if negative.
struct Row {
  bool operator==(const Row&) const = default;

  int axis = 0;
  int64_t index = 0;
};

// The one row of its first input that the node gives.
std::optional<Row> RowPicked(const Node& node);

// For each input, the axis whose row gives that row of the output's `axis`; or nothing, if the node
// mixes them. The output's rank must be known.
std::optional<std::vector<int>> InputAxes(const Node& node, int axis);

}  // namespace rillet
