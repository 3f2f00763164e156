#include <algorithm>

#include "compiler/match.h"
#include "compiler/passes.h"
#include "graph/op.h"

namespace rillet {
namespace {

// Empty unless the value is constant.
std::vector<int64_t> IntsOf(Value value) {
  return ConstantInts(value).value_or(std::vector<int64_t>());
}

// A signal is an image of one row.
Shape AsImage(Shape shape) {
  if (shape.rank() == 3) shape.Insert(1, 1);
  return shape;
}

// Whether a reshape only adds or drops that row.
bool IsSameImage(const Node& reshape) {
  const Shape from = AsImage(*reshape.inputs[0].shape()), to = AsImage(*reshape.outputs[0].shape);
  return from == to;
}

bool IsPlainConvolution(const Node& node) {
  const Attr ones = Attr::ListOf<int64_t>({1, 1, 1, 1});
  return (node.Is("Conv2D") || node.Is("DepthwiseConv2dNative")) &&
         IsFixedFloat(node.inputs[1].fact()) && node.attrs["data_format"].AsString() == "NHWC" &&
         node.attrs["padding"].AsString() == "VALID" && node.attrs["strides"] == ones &&
         node.attrs["dilations"] == ones;
}

bool SuitsWinograd(const Node& conv) {
  const Shape& filter = *conv.inputs[1].shape();
  return conv.Is("Conv2D") && filter[0] == 3 && filter[1] == 3 &&
         std::min(filter[2], filter[3]) >= 32;
}

// Walks back from a BatchToSpaceND, over nodes that only it needs.
class Match {
 public:
  Match(Node& last, Rewriter& graph) : graph_(graph), nodes_{&last} {}

  void Rewrite() {
    Node& last = *nodes_[0];
    const Node* conv = StepPastReshape();
    if (conv == nullptr || !IsPlainConvolution(*conv) || SuitsWinograd(*conv)) return;
    const Node* first = StepPastReshape();
    if (first == nullptr || !first->Is("SpaceToBatchND")) return;
    const int rank = last.outputs[0].shape->rank();
    const std::vector<int64_t> block = IntsOf(last.inputs[1]);
    const std::vector<int64_t> crops = IntsOf(last.inputs[2]);
    const std::vector<int64_t> margins = IntsOf(first->inputs[2]);
    if (first->outputs[0].shape->rank() != rank || std::ssize(block) != rank - 2 ||
        block != IntsOf(first->inputs[1]) || crops.empty() || margins.empty())
      return;

    const std::vector<int64_t> earlier = AbsorbPad();
    std::vector<int64_t> dilations(4, 1), padding(8);
    for (int i = 0; i < 2 * (rank - 2); ++i) {
      const int side = 2 * (5 - rank) + i;
      dilations[side / 2] = block[i / 2];
      padding[side] = earlier[2 + i] + margins[i] - crops[i];
      const int64_t taps = (*conv->inputs[1].shape())[side / 2 - 1];
      if (padding[side] < 0 || padding[side] > MultiplyDims(taps - 1, block[i / 2])) return;
    }
    Attrs attrs = conv->attrs;
    attrs.Set("dilations", Attr::ListOf(dilations));
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings", Attr::ListOf(padding));
    const Value input = nodes_.back()->inputs[0];
    const Value image = graph_.Reshaped(input, AsImage(*input.shape()));
    std::iter_swap(nodes_.begin(), std::ranges::find(nodes_, conv));
    const Value dilated =
        graph_.Add(nodes_, conv->op->name, {image, conv->inputs[1]}, std::move(attrs));
    graph_.Replace(last.output(), graph_.Reshaped(dilated, last.output()));
  }

 private:
  Node* Previous() const {
    Node* node = nodes_.back()->inputs[0].node;
    const bool usable = graph_.only_consumer(node) != nullptr && !node->inputs.empty() &&
                        IsFloat(node->inputs[0]) && IsFloat(node->output());
    return usable ? node : nullptr;
  }

  // Passes over a change between a signal and its image.
  const Node* StepPastReshape() {
    Node* node = Previous();
    if (node != nullptr && node->op->Has(kReshapes) && IsSameImage(*node)) {
      nodes_.push_back(node);
      node = Previous();
    }
    return node != nullptr ? nodes_.emplace_back(node) : nullptr;
  }

  // The amounts of a Pad of the spatial axes, as for a causal convolution; or zeros.
  std::vector<int64_t> AbsorbPad() {
    if (Node* pad = Previous(); pad != nullptr && pad->Is("Pad")) {
      const Shape& from = *pad->inputs[0].shape();
      const Shape& to = *pad->outputs[0].shape;
      std::vector<int64_t> amounts = IntsOf(pad->inputs[1]);
      if (!amounts.empty() && from[0] == to[0] && from.back() == to.back()) {
        nodes_.push_back(pad);
        return amounts;
      }
    }
    return std::vector<int64_t>(8);
  }

  Rewriter& graph_;
  std::vector<Node*> nodes_;
};

}  // namespace

void RestoreDilations(Rewriter& graph) {
  graph.ForEach([&](Node& node) {
    if (node.Is("BatchToSpaceND") && IsFloat(node.output()) &&
        AsImage(*node.outputs[0].shape).rank() == 4)
      Match(node, graph).Rewrite();
  });
}

}  // namespace rillet
