#include "compiler/simplify/control_tokens.h"

#include <algorithm>

#include "graph/control_flow.h"
#include "graph/op.h"

namespace rillet {
namespace {

// Beyond this, looking for needless gates would take quadratic time.
constexpr size_t kMaxComparedGates = 8;

// Whether waiting for `have` is sure to wait for `want`, and is dead if that is.
bool Implies(const Node* have, const Node* want) {
  if (have == nullptr || have == want) return have == want;
  return have->Is("NoOp") && std::ranges::binary_search(have->controls, want->id, {}, &Node::id);
}

}  // namespace

void Tidy(std::vector<Node*>& gates) {
  std::erase(gates, nullptr);
  std::ranges::sort(gates, {}, &Node::id);
  gates.erase(std::unique(gates.begin(), gates.end()), gates.end());
}

Node* AddTrigger(Graph& graph, std::vector<Node*> effects) {
  if (effects.empty()) return nullptr;
  Tidy(effects);
  Node& trigger = graph.Add("effects", "ControlTrigger", {});
  trigger.controls = std::move(effects);
  return &trigger;
}

Node* GatedGraph::SetGate(const Node& node, Node* gate) {
  gates_.resize(graph_.nodes().size());
  return gates_[node.id] = gate;
}

void GatedGraph::Note(Node& node) {
  if (node.op->Has(kMakesDead | kSeesDead) || HasTraitWithin(node, kStateful | kChecks) ||
      (node.Is(kArgOp) && node.attrs.Find(kMayBeDeadMark) != nullptr)) {
    SetGate(node, &node);
    return;
  }
  std::vector<Node*> gates = node.controls;
  for (const Value& input : node.inputs) {
    if (Node* gate = After(input)) gates.push_back(gate);
  }
  SetGate(node, Join(std::move(gates), node.name));
}

Node* GatedGraph::After(Value value) {
  if (!value.node->op->Has(kMakesDead)) return AsGate(value.node);
  Node*& branch = branches_[{value.node, value.index}];
  if (branch != nullptr) return branch;
  Node& identity = graph_.Add(value.node->name, "Identity", {value});
  identity.outputs[0] = value.fact();
  return branch = SetGate(identity, &identity);
}

Node* GatedGraph::Join(std::vector<Node*> gates, const std::string& name) {
  Tidy(gates);
  if (gates.size() > 1 && gates.size() <= kMaxComparedGates) {
    const Node* latest = gates.back();
    std::erase_if(gates, [&](const Node* gate) { return gate != latest && Implies(latest, gate); });
  }
  if (gates.size() <= 1) return gates.empty() ? nullptr : gates[0];
  Node*& known = joins_[gates];
  if (known != nullptr) return known;
  Node& join = graph_.Add(name, "NoOp", {});
  join.controls = std::move(gates);
  return known = SetGate(join, &join);
}

void GatedGraph::DropImpliedControls(Node& node) {
  if (node.op->Has(kSeesDead) || node.controls.size() > kMaxComparedGates) return;
  std::erase_if(node.controls, [&](const Node* control) {
    return std::ranges::any_of(node.inputs,
                               [&](Value input) { return Implies(After(input), control); });
  });
}

Value GatedGraph::Materialize(const Gated& gated, const std::string& name) {
  if (gated.gate == nullptr) return gated.value;
  Node& identity = graph_.Add(name, "Identity", {gated.value});
  identity.outputs[0] = gated.value.fact();
  identity.controls = {gated.gate};
  Note(identity);
  return identity.output();
}

}  // namespace rillet
