#include "compiler/fuse/prelu.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"

namespace rillet {
namespace {

bool IsZero(Value value) {
  const Tensor& constant = value.fact().value;
  return constant.dtype() == DType::kFloat32 && constant.size() == 1 &&
         constant.scalar<float>() == 0;
}

// One try at reading a node as a rectifier of `x`.
class Match {
 public:
  explicit Match(const Uses& uses) : uses_(uses) {}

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
    if (!value.node->Is(op) || uses_.only_consumer(value.node) == nullptr) return nullptr;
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
    const int constant = times->inputs[0].fact().value.valid() ? 0 : 1;
    factor = times->inputs[constant].fact().value;
    const bool finite = factor.valid() && std::ranges::all_of(factor.values<float>(), [](float f) {
                          return std::isfinite(f);
                        });
    return finite ? times->inputs[1 - constant] : Value();
  }

  const Uses& uses_;
};

void Rewrite(Graph& graph, Node& last, Match& match) {
  Tensor slopes = match.factor;
  if (match.negated) {
    slopes = slopes.Clone();
    for (float& slope : std::span(slopes.data<float>(), slopes.size())) slope = -slope;
  }
  const Shape shape = *last.outputs[0].shape;
  match.nodes.push_back(&last);
  Substitute(
      graph, match.nodes,
      slopes.size() == 1
          ? AddLike(graph, last, "LeakyRelu", {match.x}, {{"alpha", slopes.scalar<float>()}}, shape)
          : AddLike(graph, last, "_RilletPRelu", {match.x, graph.AddConstant(last.name, slopes)},
                    {}, shape));
}

}  // namespace

void FuseSlopes(Graph& graph) {
  constexpr std::string_view kEnds[] = {"Select", "SelectV2", "Maximum", "Add", "AddV2", "Sub"};
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  for (size_t id = 0; id < count; ++id) {
    Node& last = *graph.nodes()[id];
    if (std::ranges::none_of(kEnds, [&](std::string_view op) { return last.Is(op); }) ||
        last.outputs[0].dtype != DType::kFloat32 || !last.outputs[0].shape)
      continue;
    for (const bool swapped : {false, true}) {
      Match match(uses);
      if (!match.Read(last, swapped) || match.x.fact().shape != last.outputs[0].shape) continue;
      Rewrite(graph, last, match);
      break;
    }
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
