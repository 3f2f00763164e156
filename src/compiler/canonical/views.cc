#include <algorithm>

#include "compiler/match.h"
#include "compiler/passes.h"
#include "graph/op.h"

namespace rillet {
namespace {

// A node can be looked through only if nothing is lost with it.
bool IsPlainReshape(const Node& node) { return IsReshape(node) && node.controls.empty(); }

void ComposeReshapes(Rewriter& graph, Node& last) {
  Value source = last.inputs[0];
  while (IsPlainReshape(*source.node)) source = source.node->inputs[0];
  if (source != last.inputs[0] || source.shape() == last.outputs[0].shape)
    graph.Replace(last.output(), graph.Reshaped(source, last.output()));
}

void ComposeTransposes(Rewriter& graph, Node& last, Shape order) {
  Value source = last.inputs[0];
  if (const auto earlier = Permutation(*source.node); earlier && source.node->controls.empty()) {
    for (int64_t& axis : order) axis = (*earlier)[static_cast<int>(axis)];
    source = source.node->inputs[0];
  }
  if (std::ranges::is_sorted(order)) {
    graph.Replace(last.output(), source);
  } else if (source != last.inputs[0]) {
    graph.Replace(last.output(),
                  graph.Add(last, "Transpose", {source, graph.AddInts(last, order)}));
  }
}

// The tensor of which `value` merges some batch axes, keeping the last two as they are.
Value Unmerged(Value value) {
  if (!IsPlainReshape(*value.node)) return {};
  const Value source = value.node->inputs[0];
  const Shape &from = *source.shape(), &to = *value.shape();
  const bool merges = to.rank() > 2 && from.rank() > to.rank() &&
                      from.From(from.rank() - 2) == to.From(to.rank() - 2);
  return merges ? source : Value();
}

// Some libraries merge the batch and the heads around each op of attention. This does the op on the
// tensors as they were, and merges afterwards.
void DelayMerging(Rewriter& graph, Node& node) {
  std::vector<Value> inputs = node.inputs;
  PartialShape batch;
  for (Value& input : inputs) {
    if (!node.op->Has(kMultiplies) && ScalarConstant(input) && input.shape() == Shape()) continue;
    const PartialShape merged = input.shape();
    input = Unmerged(input);
    if (!input || merged->rank() != node.outputs[0].shape->rank()) return;
    const Shape own = input.shape()->Slice(0, input.shape()->rank() - 2);
    if (batch.value_or(own) != own || merged->rank() != 3) return;
    batch = own;
  }
  if (!batch) return;
  const Value whole = graph.Add(node, node.op->name, std::move(inputs), node.attrs);
  graph.Replace(node.output(), graph.Reshaped(whole, node.output()));
}

}  // namespace

void SimplifyViews(Rewriter& graph) {
  graph.ForEach([&](Node& node) {
    if (node.outputs.size() != 1 || !node.outputs[0].shape) return;
    if (IsReshape(node)) {
      ComposeReshapes(graph, node);
    } else if (const auto order = Permutation(node)) {
      ComposeTransposes(graph, node, *order);
    } else if (node.Is("Cast") && node.inputs[0].dtype() == node.outputs[0].dtype) {
      graph.Replace(node.output(), node.inputs[0]);
    } else if (IsFloat(node.output()) &&
               node.IsOneOf({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3", "Softmax", "AddV2",
                             "Mul", "RealDiv"})) {
      DelayMerging(graph, node);
    }
  });
}

}  // namespace rillet
