#include "graph/graph.h"

#include "base/error.h"
#include "graph/op.h"

namespace rillet {
namespace {

const OpRegistration kOps = {
    {kArgOp, "-> value: T", "T: type", nullptr},
    {kConstantOp, "-> value: T", "T: type", nullptr},
};

}  // namespace

bool Node::Is(std::string_view op_name) const { return op->name == op_name; }

Node& Graph::Append(Node node) {
  node.id = static_cast<int>(nodes_.size());
  return *nodes_.emplace_back(std::make_unique<Node>(std::move(node)));
}

Node& Graph::Add(std::string name, std::string_view op, std::vector<Value> inputs, Attrs attrs) {
  Node node{.name = std::move(name),
            .op = FindOp(op),
            .attrs = std::move(attrs),
            .inputs = std::move(inputs)};
  if (node.op == nullptr) Fail(Code::kInternal, "op ", op, " is not registered");
  std::vector<DType> dtypes;
  dtypes.reserve(node.inputs.size());
  for (const Value& input : node.inputs) dtypes.push_back(input.dtype());
  node.op->InferAttrs(dtypes, node.attrs);
  node.op->CompleteAttrs(node.attrs);
  for (const Port& port : node.op->OutputPorts(node.attrs)) node.outputs.push_back({port.dtype});
  return Append(std::move(node));
}

Value Graph::AddConstant(std::string name, Tensor value) {
  static const OpDef* const op = FindOp(kConstantOp);
  Fact fact{.dtype = value.dtype(), .shape = value.shape(), .value = std::move(value)};
  return Append({.name = std::move(name), .op = op, .outputs = {std::move(fact)}}).output();
}

Value Graph::AddArg(std::string name, Fact fact) {
  args.push_back(
      &Append({.name = std::move(name), .op = FindOp(kArgOp), .outputs = {std::move(fact)}}));
  return args.back()->output();
}

void Graph::Prune() {
  std::vector<bool> needed(nodes_.size());
  for (const Node* node : args) needed[node->id] = true;
  for (const Node* node : targets) needed[node->id] = true;
  for (const Value& result : results) needed[result.node->id] = true;
  for (size_t id = nodes_.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const Value& input : nodes_[id]->inputs) needed[input.node->id] = true;
    for (const Node* control : nodes_[id]->controls) needed[control->id] = true;
  }
  std::erase_if(nodes_, [&](const auto& node) { return !needed[node->id]; });
  for (size_t id = 0; id < nodes_.size(); ++id) nodes_[id]->id = static_cast<int>(id);
}

std::string Describe(const Node& node) {
  return absl::StrCat("node '", node.name, "' (", node.op->name, ")");
}

}  // namespace rillet
