#include "compiler/simplify/control_tokens.h"

#include <algorithm>

#include "graph/control_flow.h"
#include "graph/op.h"
#include "tensor/stored_weights.h"

namespace rillet {

void Tidy(std::vector<Node*>& gates) {
  std::erase(gates, nullptr);
  std::ranges::sort(gates, {}, &Node::id);
  gates.erase(std::unique(gates.begin(), gates.end()), gates.end());
}

void GatedGraph::Note(const Node& node) {
  matters_.resize(graph_.nodes().size());
  matters_[node.id] =
      !node.controls.empty() || node.op->Has(kMakesDead) ||
      HasTraitWithin(node, kStateful | kChecks) ||
      (node.Is(kArgOp) && node.attrs.Find(kMayBeDeadMark) != nullptr) ||
      std::ranges::any_of(node.inputs, [&](Value input) { return AsGate(input.node) != nullptr; });
}

Node* GatedGraph::After(Value value) {
  if (!value.node->op->Has(kMakesDead)) return AsGate(value.node);
  Node& identity = graph_.Add(value.node->name, "Identity", {value});
  identity.outputs[0] = value.fact();
  Note(identity);
  return &identity;
}

Node* GatedGraph::Join(std::vector<Node*> gates, const std::string& name) {
  Tidy(gates);
  if (gates.size() <= 1) return gates.empty() ? nullptr : gates[0];
  Node& join = graph_.Add(name, "NoOp", {});
  join.controls = std::move(gates);
  Note(join);
  return &join;
}

Value GatedGraph::Materialize(const Gated& gated, const std::string& name) {
  if (gated.gate == nullptr) return gated.value;
  Node& identity = graph_.Add(name, "Identity", {gated.value});
  identity.outputs[0] = gated.value.fact();
  identity.outputs[0].value = Unseal(gated.value.fact().value);
  identity.controls = {gated.gate};
  Note(identity);
  return identity.output();
}

}  // namespace rillet
