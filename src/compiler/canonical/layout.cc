// Kernels want an image's channels last. Each op that has them first, or that gets them first from
// a transpose, is done with them last; the transposes between such ops then cancel.
#include <algorithm>

#include "base/hash_table.h"
#include "compiler/match.h"
#include "compiler/passes.h"
#include "graph/op.h"

namespace rillet {
namespace {

const Shape kToLast = {0, 2, 3, 1}, kToFirst = {0, 3, 1, 2};

// `values` has `width` entries for each of the four axes.
std::vector<int64_t> ChannelsLast(std::vector<int64_t> values, int width = 1) {
  if (std::ssize(values) == 4 * width)
    std::rotate(values.begin() + width, values.begin() + 2 * width, values.end());
  return values;
}

bool IsImage(Value value) { return IsFloat(value) && value.shape()->rank() == 4; }

class LayoutMover {
 public:
  explicit LayoutMover(Rewriter& graph) : graph_(graph) {}

  void Visit(Node& node) {
    if (node.inputs.empty() || node.outputs.empty() || !IsFloat(node.output())) return;
    if (IsWindowed(node)) {
      if (IsChannelsFirst(node)) return MoveWindowed(node);
      images_.insert(&node);
    } else if (Permutation(node) == kToLast && Last(node.inputs[0])) {
      graph_.Replace(node.output(), Last(node.inputs[0]));
    } else if (std::ranges::any_of(node.inputs, [&](Value input) { return bool{Last(input)}; })) {
      Follow(node);
    } else if (!node.Is("Transpose") && IsImage(node.output()) &&
               images_.contains(node.inputs[0].node)) {
      images_.insert(&node);
    }
  }

 private:
  bool IsWindowed(const Node& node) const {
    const bool normalizes =
        IsBatchNorm(node) && !node.attrs["is_training"].AsBool() && graph_.mergeable(&node);
    return (normalizes ||
            node.IsOneOf({"Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"})) &&
           IsImage(node.inputs[0]);
  }

  // The image that `value` is a transpose of, or null.
  Value Last(Value value) const {
    const Node& node = *value.node;
    return Permutation(node) == kToFirst && node.controls.empty() &&
                   images_.contains(node.inputs[0].node)
               ? node.inputs[0]
               : Value();
  }

  Value Transposed(Node& like, Value value, const Shape& order) {
    Node bare = {.name = like.name, .device = like.device};
    return graph_.Add(bare, "Transpose", {value, graph_.AddInts(like, order)});
  }

  void Redo(Node& node, std::vector<Value> inputs, Attrs attrs, bool transposed = true) {
    const Value moved = graph_.Add(node, node.op->name, std::move(inputs), std::move(attrs));
    images_.insert(moved.node);
    graph_.Replace(node.output(), transposed ? Transposed(node, moved, kToFirst) : moved);
  }

  void MoveWindowed(Node& node) {
    Attrs attrs = node.attrs;
    attrs.Set("data_format", "NHWC");
    for (const char* name : {"strides", "dilations", "ksize", "explicit_paddings"}) {
      if (node.op->FindAttr(name) == nullptr) continue;
      const std::vector<int64_t> values = attrs[name].AsInts();
      attrs.Set(name, Attr::ListOf(ChannelsLast(values, values.size() == 8 ? 2 : 1)));
    }
    std::vector<Value> inputs = node.inputs;
    Value& image = inputs[0];
    if (!Last(image) && !transposed_.contains({image.node, image.index}))
      transposed_[{image.node, image.index}] = Transposed(node, image, kToLast);
    image = Last(image) ? Last(image) : transposed_[{image.node, image.index}];
    Redo(node, std::move(inputs), std::move(attrs));
  }

  // Whether an operand of an elementwise op has only channels, so that a reshape moves them.
  static bool IsPerChannel(Value value) {
    if (!IsKnown(value.shape()) || value.shape()->rank() > 4) return false;
    const Shape& shape = *value.shape();
    return shape.elements() == (shape.rank() < 3 ? 1 : shape[shape.rank() - 3]);
  }

  void FollowElementwise(Node& node) {
    if (!std::ranges::all_of(node.inputs, [&](Value x) { return Last(x) || IsPerChannel(x); }))
      return;
    std::vector<Value> inputs = node.inputs;
    for (Value& input : inputs) {
      // Some of these ops, such as AddN, want operands of one shape.
      Shape vector = Shape::Filled(input.shape() == node.outputs[0].shape ? 3 : 0, 1);
      vector.push_back(input.shape()->elements());
      if (Last(input)) {
        input = Last(input);
      } else if (input.shape()->rank() > 0) {
        input = input.fact().value.valid()
                    ? graph_.AddConstant(node, input.fact().value.View(vector))
                    : graph_.Reshaped(input, vector);
      }
    }
    Redo(node, std::move(inputs), node.attrs);
  }

  void FollowReduction(Node& node) {
    auto axes = ConstantInts(node.inputs[1]);
    if (!axes) return;
    for (int64_t& axis : *axes) axis = kToFirst[NormalizeAxis(axis, 4)];
    std::ranges::sort(*axes);
    const bool keeps = node.attrs["keep_dims"].AsBool();
    // Otherwise the axes that are left would have another order.
    if (keeps || *axes == std::vector<int64_t>{1, 2} || std::ranges::count(*axes, 3) > 0) {
      Redo(node, {Last(node.inputs[0]), graph_.AddInts(node, *axes)}, {{"keep_dims", keeps}},
           keeps);
    }
  }

  void Follow(Node& node) {
    std::vector<Value> inputs = node.inputs;
    if (node.op->Has(kElementwise)) {
      if (IsImage(node.output())) FollowElementwise(node);
    } else if (node.Is("ConcatV2")) {
      const auto axis = ConstantAxis(inputs.back(), inputs[0]);
      inputs.pop_back();
      for (Value& input : inputs) input = Last(input);
      if (!axis || std::ranges::count(inputs, Value()) > 0) return;
      inputs.push_back(graph_.AddConstant(node, Tensor::Scalar(kToFirst[*axis])));
      Redo(node, std::move(inputs), {});
    } else if (!Last(inputs[0])) {
      return;
    } else if (node.IsOneOf({"Mean", "Sum", "Max", "Min"})) {
      FollowReduction(node);
    } else if (const auto amounts =
                   node.IsOneOf({"Pad", "PadV2"}) ? ConstantInts(inputs[1]) : std::nullopt) {
      inputs[0] = Last(inputs[0]);
      inputs[1] = graph_.AddConstant(node, Tensor::Of<int64_t>({4, 2}, ChannelsLast(*amounts, 2)));
      Redo(node, std::move(inputs), {});
    }
  }

  Rewriter& graph_;
  // The nodes that give an image with its channels last.
  HashSet<const Node*> images_;
  HashMap<std::pair<const Node*, int>, Value> transposed_;
};

}  // namespace

void MoveChannelsLast(Rewriter& graph) {
  LayoutMover mover(graph);
  graph.ForEach([&](Node& node) { mover.Visit(node); });
}

}  // namespace rillet
