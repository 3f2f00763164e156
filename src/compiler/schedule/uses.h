#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace rillet {

// Who uses each node of a loop that is being edited, as it stood when this was made. The nodes need
// not be in order.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  // The nodes that take any of its outputs, once for each edge.
  std::span<Node* const> consumers(const Node* node) const { return consumers_[node->id]; }
  // Whether it may be merged into its consumers: only they use it, and only its first output.
  bool mergeable(const Node* node) const {
    return node->id < std::ssize(pinned_) && !pinned_[node->id];
  }
  // The consumer of a mergeable node that has just one edge; else null.
  Node* only_consumer(const Node* node) const {
    return mergeable(node) && consumers(node).size() == 1 ? consumers(node)[0] : nullptr;
  }

 private:
  std::vector<std::vector<Node*>> consumers_;
  std::vector<bool> pinned_;
};

}  // namespace rillet
