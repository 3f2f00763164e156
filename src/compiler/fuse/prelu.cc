#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/match.h"
#include "compiler/passes.h"

namespace rillet {
namespace {

bool IsZero(Value value) { return ScalarConstant(value) == 0; }

// One try at reading a node as a rectifier of `x`.
class Match {
 public:
  explicit Match(const Rewriter& graph) : graph_(graph) {}

  // `swapped` picks the order of the node's operands.
  bool Read(const Node& last, bool swapped) {
    const size_t count = last.inputs.size();
    const Value positive = last.inputs[count - (swapped ? 1 : 2)];
    const Value negative = last.inputs[count - (swapped ? 2 : 1)];
    if (last.Is("Select") || last.Is("SelectV2")) {
      x = positive;
      const Node* test = Take(last.inputs[0], swapped ? "Less" : "Greater");
      if (test == nullptr) test = Take(last.inputs[0], swapped ? "LessEqual" : "GreaterEqual");
      return test != nullptr && test->inputs[0] == x && IsZero(test->inputs[1]) &&
             Unscaled(negative) == x;
    }
    if (last.Is("Maximum")) {
      x = positive;
      return Unscaled(negative) == x &&
             std::ranges::all_of(factor.values<float>(),
                                 [](float slope) { return slope > 0 && slope <= 1; });
    }
    negated = last.Is("Sub");
    const Node* relu = Take(positive, "Relu");
    x = relu != nullptr ? relu->inputs[0] : Bounded(positive, "Maximum");
    const Value part = Unscaled(negative);
    if (!x || !part || (negated && swapped)) return false;
    if (Bounded(part, "Minimum") == x) return true;
    negated = !negated;
    relu = Take(part, "Relu");
    const Node* minus = relu != nullptr ? Take(relu->inputs[0], "Neg") : nullptr;
    return minus != nullptr && minus->inputs[0] == x;
  }

  Value x;
  // The slopes, or their negatives.
  Tensor factor;
  bool negated = false;
  std::vector<Node*> nodes;

 private:
  const Node* Take(Value value, std::string_view op) {
    if (!value.node->Is(op) || graph_.only_consumer(value.node) == nullptr) return nullptr;
    return nodes.emplace_back(value.node);
  }

  // The y of op(y, 0).
  Value Bounded(Value value, std::string_view op) {
    const Node* node = Take(value, op);
    if (node == nullptr) return {};
    return IsZero(node->inputs[0])   ? node->inputs[1]
           : IsZero(node->inputs[1]) ? node->inputs[0]
                                     : Value();
  }

  // The y of y * factor.
  Value Unscaled(Value value) {
    const Node* times = Take(value, "Mul");
    if (times == nullptr) return {};
    const int constant = times->inputs[0].fact().is_constant() ? 0 : 1;
    factor = times->inputs[constant].fact().Read();
    const bool finite = factor.valid() && std::ranges::all_of(factor.values<float>(), [](float f) {
                          return std::isfinite(f);
                        });
    return finite ? times->inputs[1 - constant] : Value();
  }

  const Rewriter& graph_;
};

void Rewrite(Rewriter& graph, Node& last, Match& match) {
  Tensor slopes = match.factor;
  if (match.negated) {
    slopes = slopes.Clone();
    for (float& slope : std::span(slopes.data<float>(), slopes.size())) slope = -slope;
  }
  match.nodes.insert(match.nodes.begin(), &last);
  graph.Replace(
      last.output(),
      slopes.size() == 1
          ? graph.Add(match.nodes, "LeakyRelu", {match.x}, {{"alpha", slopes.scalar<float>()}})
          : graph.Add(match.nodes, "_RilletPRelu", {match.x, graph.AddConstant(last, slopes)}));
}

}  // namespace

void FusePRelus(Rewriter& graph) {
  graph.ForEach([&](Node& last) {
    if (!last.IsOneOf({"Select", "SelectV2", "Maximum", "AddV2", "Sub"}) || !IsFloat(last.output()))
      return;
    for (const bool swapped : {false, true}) {
      Match match(graph);
      if (match.Read(last, swapped) && match.x.shape() == last.outputs[0].shape)
        return Rewrite(graph, last, match);
    }
  });
}

}  // namespace rillet
