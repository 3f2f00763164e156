#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace rillet {

// The parts of a kLoopOp node.
struct PromotedLoop {
  Graph condition;
  Graph body;
  // For each of its inputs, the frame's Enter; for each of the frame's Exits, its output.
  std::vector<int> enters;
  std::vector<int> exits;
};

// Splits the region of a kFrameOp node, if it has the form that tf.while_loop writes: one
// condition that switches every variable, and no effect in the last pass but the condition's.
std::optional<PromotedLoop> PromoteLoop(const Graph& frame, const std::vector<bool>& is_constant);

}  // namespace rillet
