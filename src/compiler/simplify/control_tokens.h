// Folding a node away must not lose the order of effects, or the deadness, that flowed through it.
// A *gate* is a node that stands for those: whatever would have used the folded node waits for it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "graph/graph.h"

namespace rillet {

// A value, and the gate (or null) that its users must wait for.
struct Gated {
  Value value;
  Node* gate = nullptr;
};

// A graph under construction that knows which of its nodes are worth waiting for.
class GatedGraph {
 public:
  Graph& graph() { return graph_; }

  // Call it for each new node, once its inputs and controls are final.
  void Note(Node& node);
  // What to wait for in the node's place: itself if it has an effect or decides what is dead, and
  // otherwise the nearest such nodes before it, or null. So no edge ties down a pure node.
  Node* AsGate(const Node* node) const {
    return std::cmp_less(node->id, gates_.size()) ? gates_[node->id] : nullptr;
  }
  // A gate that is dead just when `value` is.
  Node* After(Value value);
  // One gate for all of these, which may hold nulls and repeats.
  Node* Join(std::vector<Node*> gates, const std::string& name);
  // Drops the controls that the node's inputs already wait for.
  void DropImpliedControls(Node& node);
  // A single value for both parts, for users that cannot take a control edge.
  Value Materialize(const Gated& gated, const std::string& name);

 private:
  Node* SetGate(const Node& node, Node* gate);

  Graph graph_;
  std::vector<Node*> gates_;
  HashMap<std::pair<const Node*, int>, Node*> branches_;
  HashMap<std::vector<Node*>, Node*> joins_;
};

// Drops nulls and repeats.
void Tidy(std::vector<Node*>& gates);

// A target that runs these nodes, and is not dead even if they are. Null if there are none.
Node* AddTrigger(Graph& graph, std::vector<Node*> effects);

}  // namespace rillet
