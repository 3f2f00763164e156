// Folding a node away must not lose the order of effects, or the deadness, that flowed through it.
// A *gate* is a node that stands for those: whatever would have used the folded node waits for it.
#pragma once

#include <string>
#include <utility>
#include <vector>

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
  void Note(const Node& node);
  // The node, if it has an effect, may be dead, or comes after such a node; else null.
  Node* AsGate(Node* node) const {
    return std::cmp_less(node->id, matters_.size()) && matters_[node->id] ? node : nullptr;
  }
  // A gate that is dead just when `value` is.
  Node* After(Value value);
  // One gate for all of these, which may hold nulls and repeats.
  Node* Join(std::vector<Node*> gates, const std::string& name);
  // A single value for both parts, for users that cannot take a control edge.
  Value Materialize(const Gated& gated, const std::string& name);

 private:
  Graph graph_;
  std::vector<bool> matters_;
};

// Drops nulls and repeats.
void Tidy(std::vector<Node*>& gates);

}  // namespace rillet
