#include "compiler/schedule/uses.h"

namespace rillet {

Uses::Uses(const Graph& graph) : consumers_(graph.nodes().size()), pinned_(graph.nodes().size()) {
  for (const auto& node : graph.nodes()) {
    for (const Value& input : node->inputs) {
      consumers_[input.node->id].push_back(node.get());
      if (input.index > 0) pinned_[input.node->id] = true;
    }
    for (const Node* control : node->controls) pinned_[control->id] = true;
  }
  for (const Value& result : graph.results) pinned_[result.node->id] = true;
  for (const Node* target : graph.targets) pinned_[target->id] = true;
}

}  // namespace rillet
