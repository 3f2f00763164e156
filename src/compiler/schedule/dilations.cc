#include "compiler/schedule/dilations.h"

#include <algorithm>

#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

// Empty unless the value is constant.
std::vector<int64_t> ConstantInts(Value value) {
  return value.fact().value.valid() ? Ints(value.fact().value) : std::vector<int64_t>();
}

// A signal is an image of one row.
Shape AsImage(Shape shape) {
  if (shape.rank() == 3) shape.Insert(1, 1);
  return shape;
}

bool IsPlainConvolution(const Node& node) {
  const Attr ones = Attr::ListOf<int64_t>({1, 1, 1, 1});
  return (node.Is("Conv2D") || node.Is("DepthwiseConv2dNative")) &&
         IsFixedFloat(node.inputs[1].fact()) && node.attrs["data_format"].AsString() == "NHWC" &&
         node.attrs["padding"].AsString() == "VALID" && node.attrs["strides"] == ones &&
         node.attrs["dilations"] == ones;
}

bool SuitsWinograd(const Node& conv) {
  const Shape& filter = *conv.inputs[1].fact().shape;
  return conv.Is("Conv2D") && filter[0] == 3 && filter[1] == 3 &&
         std::min(filter[2], filter[3]) >= 32;
}

// Walks back from a BatchToSpaceND, over nodes that only it needs.
class Match {
 public:
  Match(Node& last, const Uses& uses) : uses_(uses), nodes_{&last} {}

  void Rewrite(Graph& graph) {
    const Node& last = *nodes_[0];
    const Node* conv = StepPastReshape();
    if (conv == nullptr || !IsPlainConvolution(*conv) || SuitsWinograd(*conv)) return;
    const Node* first = StepPastReshape();
    if (first == nullptr || !first->Is("SpaceToBatchND")) return;
    const int rank = last.outputs[0].shape->rank();
    const std::vector<int64_t> block = ConstantInts(last.inputs[1]);
    const std::vector<int64_t> crops = ConstantInts(last.inputs[2]);
    const std::vector<int64_t> margins = ConstantInts(first->inputs[2]);
    if (first->outputs[0].shape->rank() != rank || std::ssize(block) != rank - 2 ||
        block != ConstantInts(first->inputs[1]) || crops.empty() || margins.empty())
      return;

    const std::vector<int64_t> earlier = AbsorbPad();
    std::vector<int64_t> dilations(4, 1), padding(8);
    for (int i = 0; i < 2 * (rank - 2); ++i) {
      const int side = 2 * (5 - rank) + i;
      dilations[side / 2] = block[i / 2];
      padding[side] = earlier[2 + i] + margins[i] - crops[i];
      const int64_t taps = (*conv->inputs[1].fact().shape)[side / 2 - 1];
      if (padding[side] < 0 || padding[side] > MultiplyDims(taps - 1, block[i / 2])) return;
    }
    Attrs attrs = conv->attrs;
    attrs.Set("dilations", Attr::ListOf(dilations));
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings", Attr::ListOf(padding));
    const Value input = nodes_.back()->inputs[0];
    const Value image = Reshaped(graph, input, AsImage(*input.fact().shape));
    std::ranges::reverse(nodes_);
    Substitute(graph, nodes_,
               AddLike(graph, *conv, conv->op->name, {image, conv->inputs[1]}, std::move(attrs),
                       AsImage(*last.outputs[0].shape)));
  }

 private:
  Node* Previous() const {
    Node* node = nodes_.back()->inputs[0].node;
    const bool usable = uses_.only_consumer(node) != nullptr && !node->inputs.empty() &&
                        IsFixedFloat(node->inputs[0].fact()) && IsFixedFloat(node->outputs[0]);
    return usable ? node : nullptr;
  }

  // Passes over a change between a signal and its image.
  const Node* StepPastReshape() {
    Node* node = Previous();
    if (node != nullptr && (node->Is("Reshape") || node->Is("Squeeze") || node->Is("ExpandDims")) &&
        AsImage(*node->outputs[0].shape) == AsImage(*node->inputs[0].fact().shape)) {
      nodes_.push_back(node);
      node = Previous();
    }
    return node != nullptr ? nodes_.emplace_back(node) : nullptr;
  }

  // The amounts of a Pad of the spatial axes, as for a causal convolution; or zeros.
  std::vector<int64_t> AbsorbPad() {
    if (Node* pad = Previous(); pad != nullptr && pad->Is("Pad")) {
      const Shape& from = *pad->inputs[0].fact().shape;
      const Shape& to = *pad->outputs[0].shape;
      std::vector<int64_t> amounts = ConstantInts(pad->inputs[1]);
      if (!amounts.empty() && from[0] == to[0] && from.back() == to.back()) {
        nodes_.push_back(pad);
        return amounts;
      }
    }
    return std::vector<int64_t>(8);
  }

  const Uses& uses_;
  std::vector<Node*> nodes_;
};

}  // namespace

void RestoreDilations(Graph& graph) {
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  for (size_t id = 0; id < count; ++id) {
    Node& node = *graph.nodes()[id];
    if (node.Is("BatchToSpaceND") && IsFixedFloat(node.outputs[0]) &&
        AsImage(*node.outputs[0].shape).rank() == 4)
      Match(node, uses).Rewrite(graph);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
