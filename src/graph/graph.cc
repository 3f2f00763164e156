#include "graph/graph.h"

#include <algorithm>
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

bool Node::IsOneOf(std::initializer_list<std::string_view> op_names) const {
  return std::ranges::find(op_names, op->name) != op_names.end();
}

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

Value Graph::AddConstant(std::string name, const Tensor& value) {
  return AddConstant(std::move(name), Fact::Of(value));
}

Value Graph::AddConstant(std::string name, Fact constant) {
  static const OpDef* const op = FindOp(kConstantOp);
  Node& node = Append({.name = std::move(name), .op = op});
  node.outputs.push_back(std::move(constant));
  return node.output();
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

void Graph::Keep(const std::vector<Node*>& order) {
  std::vector<std::unique_ptr<Node>> kept;
  kept.reserve(order.size());
  for (const Node* node : order) kept.push_back(std::move(nodes_[node->id]));
  nodes_ = std::move(kept);
  for (size_t id = 0; id < nodes_.size(); ++id) nodes_[id]->id = static_cast<int>(id);
}

std::string Describe(const Node& node) {
  return absl::StrCat("node '", node.name, "' (", node.op->name, ")");
}

}  // namespace rillet
