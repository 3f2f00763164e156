// A classifier reads one token of its last layer, and a decoder the logits of one position. This
// moves the slice that picks it up through all the ops that treat positions apart.
#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "compiler/fuse/rows.h"
#include "compiler/passes.h"
#include "graph/attention.h"
#include "graph/op.h"

namespace rillet {
namespace {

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
