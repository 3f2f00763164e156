#include "compiler/schedule/loop_editor.h"

#include <algorithm>

#include "compiler/regions.h"
#include "compiler/simplify/control_tokens.h"
#include "compiler/walk.h"
#include "graph/control_flow.h"
#include "tensor/elements.h"

namespace rillet {

LoopEditor::LoopEditor(Node& loop)
    : loop_(loop),
      condition_(Extractor::Reordered(*loop.regions[0])),
      body_(Extractor::Reordered(*loop.regions[1])) {}

Value LoopEditor::Invariant(Value inner) const {
  const size_t index = std::ranges::find(body_.args, inner.node) - body_.args.begin();
  return index >= loop_.outputs.size() && index < loop_.inputs.size() ? loop_.inputs[index]
                                                                      : Value();
}

void LoopEditor::BecomeStep(Node& node, Value sequence, Value index) {
  loop_.inputs.push_back(sequence);
  const Fact fact = {sequence.dtype(), sequence.fact().shape};
  condition_.AddArg(node.name, fact);
  const Value axis = body_.AddConstant(node.name, Tensor::Scalar(0));
  Overwrite(node, AddLike(body_, node, "GatherV2", {body_.AddArg(node.name, fact), index, axis}, {},
                          *node.outputs[0].shape));
}

void LoopEditor::Commit() {
  auto condition = std::make_shared<Graph>(Extractor::Reordered(condition_));
  auto body = std::make_shared<Graph>(Extractor::Reordered(body_));
  const std::vector<bool> used = UsedArgs({{condition.get(), body.get()}});
  const size_t carried = loop_.outputs.size();
  std::vector<int> kept;
  std::vector<Value> inputs;
  for (size_t i = 0; i < used.size(); ++i) {
    if (i >= carried && !used[i]) continue;
    kept.push_back(static_cast<int>(i));
    inputs.push_back(loop_.inputs[i]);
  }
  KeepArgs(*condition, kept);
  KeepArgs(*body, kept);
  loop_.attrs.Set("T", DTypesOf(std::span(inputs).first(carried)));
  loop_.attrs.Set("Tinvariant", DTypesOf(std::span(inputs).subspan(carried)));
  loop_.inputs = std::move(inputs);
  loop_.regions = {std::move(condition), std::move(body)};
  Tidy(loop_.controls);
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
  if (value.shape() == shape) return value;
  const Node& like = *value.node;
  return AddLike(graph, like, "Reshape", {value, AddInts(graph, like, shape)}, {}, shape);
}

void Overwrite(Node& node, Value added) {
  Node copy = *added.node;
  copy.controls = std::move(node.controls);
  Tidy(copy.controls);
  copy.id = node.id;
  node = std::move(copy);
}

void EditLoops(Graph& graph, absl::FunctionRef<bool(LoopEditor&)> edit) {
  bool changed = false;
  for (size_t id = 0, count = graph.nodes().size(); id < count; ++id) {
    if (!graph.nodes()[id]->Is(kLoopOp)) continue;
    LoopEditor editor(*graph.nodes()[id]);
    if (!edit(editor)) continue;
    editor.Commit();
    changed = true;
  }
  if (changed) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
