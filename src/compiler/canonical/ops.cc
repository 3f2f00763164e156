#include <algorithm>

#include "compiler/match.h"
#include "compiler/passes.h"

namespace rillet {
namespace {

void UnifyBiasAdd(Rewriter& graph, Node& add) {
  const Shape& shape = *add.outputs[0].shape;
  Value bias = add.inputs[1];
  // Unlike an add, it does not broadcast a single bias.
  if (add.inputs[0].shape() != shape || !IsKnown(bias.shape())) return;
  if (IsChannelsFirst(add)) {
    Shape planes = Shape::Filled(shape.rank() - 1, 1);
    planes[0] = shape[1];
    const Tensor& constant = bias.fact().value;
    bias = constant.valid() ? graph.AddConstant(add, constant.View(planes))
                            : graph.Reshaped(bias, planes);
  }
  graph.Replace(add.output(), graph.Add(add, "AddV2", {add.inputs[0], bias}));
}

}  // namespace

void UnifyOps(Rewriter& graph) {
  graph.ForEach([&](Node& node) {
    if (node.outputs.size() != 1 || !IsFloat(node.output())) return;
    const auto become = [&](std::string_view op) {
      graph.Replace(node.output(), graph.Add(node, op, node.inputs));
    };
    const auto alike = [&] {
      return std::ranges::all_of(
          node.inputs, [&](Value input) { return input.shape() == node.outputs[0].shape; });
    };
    if (node.IsOneOf({"BiasAdd", "BiasAddV1"})) {
      UnifyBiasAdd(graph, node);
    } else if (node.Is("Add") || (node.Is("AddN") && node.inputs.size() == 2 && alike())) {
      become("AddV2");
    } else if (node.Is("Div")) {
      become("RealDiv");
    } else if (node.Is("Select") && alike()) {
      become("SelectV2");
    }
  });
}

}  // namespace rillet
