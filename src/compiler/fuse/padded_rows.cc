// Sequences are padded to one length, and attention masks the padding. Where nothing else looks at
// those positions, the layers between the attentions work on the other rows alone.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compiler/fuse/rows.h"
#include "compiler/fuse/score_bound.h"
#include "compiler/match.h"
#include "compiler/passes.h"
#include "graph/attention.h"
#include "graph/control_flow.h"
#include "graph/live_rows.h"
#include "graph/op.h"

namespace rillet {
namespace {

// A score this far below another has a weight of exactly 0 in float32.
constexpr double kVanishing = 110;
// For each row. Below this, moving rows would cost much of what skipping them saves.
constexpr int64_t kMinMultiplyAdds = 100'000;
constexpr int kMaskInput = 3;

// Attention with its sequences on the first two axes of all its tensors, and a mask of keys alone.
bool MasksKeys(const Node& node) {
  if (!node.Is(kAttentionOp) || node.inputs.size() <= kMaskInput || !node.outputs[0].shape)
    return false;
  const int64_t rank = node.attrs["rank"].AsInt();
  const auto starts = [&](const char* name, int64_t second) {
    const std::vector<int64_t> axes = node.attrs[name].AsInts();
    return axes.size() > 2 && axes[0] == 0 && axes[1] == second;
  };
  const Shape &mask = *node.inputs[kMaskInput].shape(), &keys = *node.inputs[1].shape();
  const int64_t row = node.attrs["row_axis"].AsInt();
  return starts("key_axes", rank - 1) && starts("value_axes", rank - 1) &&
         starts("query_axes", row) && starts("output_axes", row) && mask.rank() == rank &&
         mask.Product(1, mask.rank() - 1) == 1 && Shape{mask[0], mask.back()} == keys.Slice(0, 2) &&
         node.attrs["grouped_axis"].AsInt() != 0;
}

// How far below the greatest an added mask must lie to hide a key; 0 for a mask of bools that does.
std::optional<double> HidingGap(const Node& attention) {
  const std::vector<std::string> steps = attention.attrs["steps"].AsStrings();
  const std::vector<float> constants = attention.attrs["constants"].AsFloats();
  const size_t mask = steps.size() - attention.attrs["late_steps"].AsInt() - 1;
  double factor = 1;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i < mask && (steps[i] == "multiply" || steps[i] == "divide")) {
      factor *= steps[i] == "multiply" ? constants[i] : 1 / constants[i];
    } else if (i < mask || (i > mask && (steps[i] != "select" || constants[i] != 0))) {
      return std::nullopt;
    }
  }
  const bool adds = steps[mask] == "add";
  const auto bound = adds || steps[mask] == "select" ? BoundScores(attention) : std::nullopt;
  const double greatest = bound.value_or(INFINITY) * std::abs(factor);
  if (!(greatest < 1e30)) return std::nullopt;
  if (adds) return 2 * greatest + kVanishing;
  return constants[mask] < -greatest - kVanishing ? std::optional(0.0) : std::nullopt;
}

// Whether an elementwise op gives numbers for numbers, so that no NaN of the padding's is hidden.
bool StaysFinite(const Node& node) {
  if (node.IsOneOf({"RealDiv", "Pow"})) {
    const float operand = ScalarConstant(node.inputs[1]).value_or(0);
    return node.Is("Pow") ? operand == 2 || operand == 3 : std::abs(operand) > 1e-3;
  }
  return node.IsOneOf({"AddV2", "Sub", "Mul", "Neg", "Square", "Relu", "Relu6", "LeakyRelu", "Elu",
                       "Tanh", "Sigmoid", "Erf", "Erfc"});
}

class PaddingSkipper {
 public:
  PaddingSkipper(Rewriter& graph, Value mask)
      : graph_(graph), mask_(mask), rows_{(*mask.shape())[0], mask.shape()->back()} {}

  void Run() {
    graph_.ForEachBackward([&](Node& node) { FindDemand(node); });
    graph_.ForEach([&](Node& node) { Choose(node); });
    if (multiply_adds_ < kMinMultiplyAdds || !IsKnownEarly()) return;
    std::vector<Value> inputs = {mask_};
    inputs.insert(inputs.end(), factors_.begin(), factors_.end());
    inputs.insert(inputs.end(), sources_.begin(), sources_.end());
    live_ = graph_.Add(bare_, kLiveRowsOp, std::move(inputs),
                       {{"N", std::ssize(factors_)},
                        {"gap", static_cast<float>(gap_)},
                        {"kept", std::vector<Attr>(kept_.begin(), kept_.end())}});
    // All are made before any is replaced, while the old nodes still say who uses whom.
    for (const int id : chosen_) Compact(graph_.node(id));
    for (auto id = chosen_.rbegin(); id != chosen_.rend(); ++id) {
      Node& node = graph_.node(*id);
      if (graph_.consumers(&node).empty()) continue;
      graph_.Replace(node.output(),
                     graph_.Add(bare_, kPutRowsOp, {compact_[{*id, 0}], live_, mask_}));
    }
  }

 private:
  bool HasRows(Value value) const {
    return IsFloat(value) && value.shape()->rank() > 2 && value.shape()->Slice(0, 2) == rows_;
  }

  // For each input, whether it has the output's rows; or nothing, if the node mixes them.
  std::optional<std::vector<bool>> RowInputs(Node& node) const {
    if (node.outputs.size() != 1 || !HasRows(node.output()) || node.Is(kAttentionOp) ||
        (node.op->Has(kElementwise) && !StaysFinite(node)))
      return std::nullopt;
    const auto batches = InputAxes(node, 0), positions = InputAxes(node, 1);
    if (!batches || !positions) return std::nullopt;
    std::vector<bool> has_rows;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      has_rows.push_back((*positions)[i] == 1 && HasRows(node.inputs[i]) &&
                         ((*batches)[i] == 0 || rows_[0] == 1));
      if (!has_rows[i] && ((*positions)[i] != kWhole || (*batches)[i] != kWhole))
        return std::nullopt;
    }
    return has_rows;
  }

  bool Hides(const Node& attention) {
    const auto [entry, first] = hides_.try_emplace(attention.id);
    if (first && MasksKeys(attention) && attention.inputs[kMaskInput] == mask_) {
      const std::optional<double> gap = HidingGap(attention);
      entry->second = gap.has_value();
      gap_ = std::max(gap_, gap.value_or(0));
    }
    return entry->second;
  }

  // Whether the consumer does without the rows of `node` that are not live.
  bool Spares(Node& consumer, Node& node) {
    const Value value = node.output();
    if (consumer.Is(kAttentionOp)) {
      const auto takes = [&](size_t first, size_t end) {
        return std::count(consumer.inputs.begin() + first, consumer.inputs.begin() + end, value) >
               0;
      };
      return !takes(kMaskInput, consumer.inputs.size()) &&
             (!takes(0, 1) || spared_.contains(consumer.id)) &&
             (!takes(1, kMaskInput) || Hides(consumer));
    }
    if (spared_.contains(consumer.id)) {
      // In a batch of one, its rows may be broadcast over the consumer's.
      const std::vector<bool> has_rows = *RowInputs(consumer);
      return has_rows[std::ranges::find(consumer.inputs, value) - consumer.inputs.begin()];
    }
    if (const auto row = RowPicked(consumer); row && row->axis == 1) {
      kept_.insert(row->index);
      return true;
    }
    // Pooling multiplies by a mask. That is taken to be the operand that no product comes before.
    if (!consumer.Is("Mul") || consumer.outputs[0].shape != value.shape()) return false;
    const Value factor = consumer.inputs[consumer.inputs[0] == value ? 1 : 0];
    if (!HasRows(factor) || factor.shape()->rank() != value.shape()->rank() ||
        !IsMask(*factor.node))
      return false;
    if (std::ranges::count(factors_, factor) == 0) factors_.push_back(factor);
    return true;
  }

  static bool IsMask(const Node& node) {
    const Node* source = &node;
    while (source->op->Has(kMoves) && source->inputs[0].dtype() == DType::kFloat32)
      source = source->inputs[0].node;
    return source->IsOneOf({"Cast", kArgOp});
  }

  void FindDemand(Node& node) {
    const auto consumers = graph_.consumers(&node);
    if (consumers.empty() || node.outputs.size() != 1 || !HasRows(node.output()) ||
        !graph_.mergeable(&node) ||
        !(node.Is(kAttentionOp) ? MasksKeys(node) && HasRows(node.inputs[0])
                                : RowInputs(node).has_value()))
      return;
    if (std::ranges::all_of(consumers, [&](Node* consumer) { return Spares(*consumer, node); }))
      spared_.insert(node.id);
  }

  // The spared nodes from the first product on, but for attention and the reshapes around it.
  void Choose(Node& node) {
    const auto depends = [&](Value input) { return dependent_.contains(input.node->id); };
    const auto waits = [&](const Node* control) { return dependent_.contains(control->id); };
    const bool follows =
        std::ranges::any_of(node.inputs, depends) || std::ranges::any_of(node.controls, waits);
    const bool computes =
        spared_.contains(node.id) && !node.Is(kAttentionOp) && !node.op->Has(kMoves);
    const bool chosen = computes && (follows || node.Is(kFusedMatMulOp));
    if (follows || chosen) dependent_.insert(node.id);
    if (!chosen) return;
    chosen_.insert(node.id);
    if (node.Is(kFusedMatMulOp)) multiply_adds_ += node.inputs[1].shape()->elements();
    const std::vector<bool> has_rows = *RowInputs(node);
    for (size_t i = 0; i < has_rows.size(); ++i) {
      const Value input = node.inputs[i];
      if (has_rows[i] && !depends(input) && std::ranges::count(sources_, input) == 0)
        sources_.push_back(input);
    }
  }

  // Whether the live rows can be found before the first node that needs them.
  bool IsKnownEarly() const {
    const auto depends = [&](Value input) { return dependent_.contains(input.node->id); };
    return !depends(mask_) && std::ranges::none_of(factors_, depends);
  }

  void Compact(Node& node) {
    std::vector<Value> inputs = node.inputs;
    const std::vector<bool> has_rows = *RowInputs(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!has_rows[i]) continue;
      Value& compact = compact_[{inputs[i].node->id, inputs[i].index}];
      if (!compact) compact = graph_.Add(bare_, kTakeRowsOp, {inputs[i], live_});
      inputs[i] = compact;
    }
    compact_[{node.id, 0}] = graph_.Add(node, node.op->name, std::move(inputs), node.attrs);
  }

  Rewriter& graph_;
  const Value mask_;
  // The batch and the length.
  const Shape rows_;
  Node bare_ = {.name = mask_.node->name};
  std::map<int, bool> hides_;
  double gap_ = 0;
  std::set<int64_t> kept_;
  std::vector<Value> factors_, sources_;
  // By id: the nodes of which only live rows are needed, those that will compute no others, and
  // those that come after one of these.
  std::set<int> spared_, chosen_, dependent_;
  int64_t multiply_adds_ = 0;
  Value live_;
  std::map<std::pair<int, int>, Value> compact_;
};

}  // namespace

void SkipPaddedRows(Rewriter& graph) {
  Value mask;
  bool suits = true;
  graph.ForEach([&](Node& node) {
    if (!mask && MasksKeys(node)) mask = node.inputs[kMaskInput];
    // It is done once; and a mask or a source might be dead where some rows are wanted.
    suits = suits && !node.Is(kLiveRowsOp) && !node.op->Has(kMakesDead | kSeesDead) &&
            node.attrs.Find(kMayBeDeadMark) == nullptr;
  });
  if (mask && suits) PaddingSkipper(graph, mask).Run();
}

}  // namespace rillet
