#include "compiler/rewrite.h"

#include "compiler/simplify/control_tokens.h"
#include "tensor/elements.h"

namespace rillet {

bool IsFixedFloat(const Fact& fact) {
  return fact.dtype == DType::kFloat32 && IsKnown(fact.shape) && fact.shape->elements() > 0;
}

Value AddLike(Graph& graph, const Node& like, std::string_view op, std::vector<Value> inputs,
              Attrs attrs, const Shape& shape) {
  Node& node = graph.Add(like.name, op, std::move(inputs), std::move(attrs));
  node.outputs[0].shape = shape;
  node.device = like.device;
  return node.output();
}

Value AddInts(Graph& graph, const Node& like, const Shape& values) {
  return graph.AddConstant(like.name, IntTensor(DType::kInt64, {values.rank()}, values));
}

Value Reshaped(Graph& graph, Value value, const Shape& shape) {
  if (value.fact().shape == shape) return value;
  const Node& like = *value.node;
  return AddLike(graph, like, "Reshape", {value, AddInts(graph, like, shape)}, {}, shape);
}

void Substitute(Graph& graph, std::span<Node* const> merged, Value replacement) {
  std::vector<Node*>& controls = replacement.node->controls;
  for (const Node* node : merged)
    controls.insert(controls.end(), node->controls.begin(), node->controls.end());
  Tidy(controls);
  // Taking the last node's place keeps the order of steps, and all edges to it.
  Node& last = *merged.back();
  const int id = last.id;
  last = *Reshaped(graph, replacement, *last.outputs[0].shape).node;
  last.id = id;
}

}  // namespace rillet
