// A classifier reads one token of its last layer, and a decoder the logits of one position. This
// moves the slice that picks it up through all the ops that treat positions apart.
#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "compiler/match.h"
#include "compiler/passes.h"
#include "compiler/slices.h"
#include "graph/attention.h"
#include "graph/op.h"

namespace rillet {
namespace {

// Of an input that is needed whole.
constexpr int kWhole = -1;

// One position along one axis. It is sure to exist, and is counted from the end if negative.
struct Row {
  bool operator==(const Row&) const = default;

  int axis = 0;
  int64_t index = 0;
};

// The one row of its first input that the node gives.
std::optional<Row> RowPicked(const Node& node) {
  if (!node.op->Has(kMoves) || !node.inputs[0].shape() || !node.outputs[0].shape)
    return std::nullopt;
  const Shape& shape = *node.inputs[0].shape();
  std::vector<AxisSlice> cuts;
  if (node.Is("GatherV2")) {
    const auto axis = ConstantAxis(node.inputs[2], node.inputs[0]);
    const auto indices = ConstantInts(node.inputs[1]);
    if (!axis || !indices || indices->size() != 1 || indices->front() < 0) return std::nullopt;
    cuts.push_back({.axis = *axis, .shrinks = true, .begin = indices->front()});
  } else if (node.Is("StridedSlice")) {
    const auto begin = ConstantInts(node.inputs[1]), end = ConstantInts(node.inputs[2]);
    const auto strides = ConstantInts(node.inputs[3]);
    if (!begin || !end || !strides || begin->size() > kMaxRank) return std::nullopt;
    cuts = ReadSlice(node, Shape(*begin), Shape(*end), Shape(*strides)).value_or(cuts);
    std::erase_if(cuts, [](const AxisSlice& cut) { return cut.axis < 0 || cut.whole(); });
  }
  if (cuts.size() != 1 || shape[cuts[0].axis] == 1) return std::nullopt;
  const std::optional<int64_t> index = cuts[0].OnlyIndex(shape[cuts[0].axis]);
  return index ? std::optional(Row{cuts[0].axis, *index}) : std::nullopt;
}

// For each input, the axis whose row gives that row of the output's `axis`; or nothing, if the node
// mixes them.
std::optional<std::vector<int>> InputAxes(const Node& node, int axis) {
  const Shape& shape = *node.outputs[0].shape;
  std::vector<int> axes(node.inputs.size(), kWhole);
  // For an input that may be broadcast.
  const auto follow = [&](size_t input, int own) {
    if (!node.inputs[input].shape()) return false;
    if (own < 0 || (*node.inputs[input].shape())[own] == 1) return true;
    axes[input] = own;
    return (*node.inputs[input].shape())[own] == shape[axis];
  };
  const auto rank_of = [&](size_t input) {
    return node.inputs[input].shape().value_or(Shape()).rank();
  };
  bool apart = true;
  if (node.op->Has(kElementwise)) {
    for (size_t i = 0; i < axes.size(); ++i) apart &= follow(i, axis - shape.rank() + rank_of(i));
  } else if (node.IsOneOf({kLayerNormOp, kRmsNormOp, "Softmax", "LogSoftmax"})) {
    apart = axis + 1 < shape.rank() && follow(0, axis);
  } else if (node.Is(kFusedMatMulOp)) {
    apart = axis < rank_of(0) - node.attrs["summed_axes"].AsInt() && follow(0, axis);
    if (apart && axes.size() > kResidualInput)
      apart = node.inputs[kResidualInput].shape() == shape && follow(kResidualInput, axis);
  } else if (IsReshape(node)) {
    // Its sizes must all be the input's, since the output's are about to go.
    const Shape& source = *node.inputs[0].shape();
    apart = axis < source.rank() && source.Slice(0, axis + 1) == shape.Slice(0, axis + 1) &&
            shape.From(axis + 1).known() && follow(0, axis);
  } else if (const auto order = Permutation(node)) {
    apart = follow(0, static_cast<int>((*order)[axis]));
  } else if (node.Is(kAttentionOp)) {
    const int64_t row = node.attrs["row_axis"].AsInt();
    const std::vector<int64_t> query_axes = node.attrs["query_axes"].AsInts();
    const auto own = std::ranges::find(query_axes, row);
    apart = node.attrs["output_axes"].AsInts()[axis] == row && own != query_axes.end() &&
            node.attrs["heads"].AsInts()[1] < 0 &&
            follow(0, static_cast<int>(own - query_axes.begin()));
    for (size_t i = 3; apart && i < axes.size(); ++i)
      apart = follow(i, static_cast<int>(row - node.attrs["rank"].AsInt()) + rank_of(i));
  } else {
    apart = false;
  }
  return apart ? std::optional(axes) : std::nullopt;
}

class Narrower {
 public:
  explicit Narrower(Rewriter& graph) : graph_(graph) {}

  void Run() {
    graph_.ForEachBackward([&](Node& node) { FindDemand(node); });
    if (demands_.empty()) return;
    graph_.ForEach([&](Node& node) {
      if (const auto demand = demands_.find(&node); demand != demands_.end()) {
        Narrow(node, demand->second);
      } else if (RowPicked(node) && narrowed_.contains(node.inputs[0].node)) {
        const Value row = narrowed_[node.inputs[0].node];
        graph_.Replace(node.output(), graph_.Reshaped(row, node.output()));
      }
    });
  }

 private:
  struct Demand {
    Row row;
    std::vector<int> input_axes;
  };

  // The one row that `consumer` needs of `node`.
  std::optional<Row> RowNeeded(const Node* consumer, const Node& node) const {
    const auto demand = demands_.find(consumer);
    if (demand == demands_.end())
      return consumer->inputs[0].node == &node ? RowPicked(*consumer) : std::nullopt;
    std::optional<Row> row;
    for (size_t i = 0; i < consumer->inputs.size(); ++i) {
      if (consumer->inputs[i].node != &node) continue;
      const Row own = {demand->second.input_axes[i], demand->second.row.index};
      if (own.axis == kWhole || row.value_or(own) != own) return std::nullopt;
      row = own;
    }
    return row;
  }

  void FindDemand(const Node& node) {
    const auto consumers = graph_.consumers(&node);
    if (consumers.empty() || node.outputs.size() != 1 || !graph_.mergeable(&node)) return;
    const std::optional<Row> row = RowNeeded(consumers[0], node);
    const auto agrees = [&](const Node* consumer) { return RowNeeded(consumer, node) == row; };
    if (!row || !std::ranges::all_of(consumers.subspan(1), agrees)) return;
    if (auto axes = InputAxes(node, row->axis)) demands_[&node] = {*row, *std::move(axes)};
  }

  Value Cut(Value value, const Row& row) {
    if (const auto found = narrowed_.find(value.node); found != narrowed_.end())
      return found->second;
    Value& cut = cuts_[{value.node->id, value.index, row.axis, row.index}];
    if (cut) return cut;
    Shape begin = Shape::Filled(row.axis + 1, 0), end = begin;
    begin[row.axis] = row.index;
    end[row.axis] = row.index + 1;
    const int64_t whole = (int64_t{1} << row.axis) - 1;
    Node bare = {.name = value.node->name, .device = value.node->device};
    cut =
        graph_.Add(bare, "StridedSlice",
                   {value, graph_.AddInts(bare, begin), graph_.AddInts(bare, end),
                    graph_.AddInts(bare, Shape::Filled(row.axis + 1, 1))},
                   {{"begin_mask", whole}, {"end_mask", row.index == -1 ? 2 * whole + 1 : whole}});
    cut.node->outputs[0].shape = OneRow(*value.shape(), row.axis);
    return cut;
  }

  static Shape OneRow(Shape shape, int axis) {
    shape[axis] = 1;
    return shape;
  }

  void Narrow(Node& node, const Demand& demand) {
    // Before the first product, a slice would cost as much as it saves.
    const auto is_narrowed = [&](Value input) { return narrowed_.contains(input.node); };
    if (!node.IsOneOf({kFusedMatMulOp, kAttentionOp}) &&
        std::ranges::none_of(node.inputs, is_narrowed))
      return;
    std::vector<Value> inputs = node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (demand.input_axes[i] != kWhole)
        inputs[i] = Cut(inputs[i], {demand.input_axes[i], demand.row.index});
    }
    const Shape shape = OneRow(*node.outputs[0].shape, demand.row.axis);
    Value row = node.op->Has(kReshapes) ? graph_.Reshaped(inputs[0], shape) : Value();
    if (!row || !node.controls.empty()) {
      row = row ? graph_.Add(node, "Identity", {row})
                : graph_.Add(node, node.op->name, std::move(inputs), node.attrs);
      row.node->outputs[0].shape = shape;
    }
    narrowed_[&node] = row;
  }

  Rewriter& graph_;
  std::map<const Node*, Demand> demands_;
  std::map<const Node*, Value> narrowed_;
  std::map<std::tuple<int, int, int, int64_t>, Value> cuts_;
};

}  // namespace

void NarrowRows(Rewriter& graph) { Narrower(graph).Run(); }

}  // namespace rillet
