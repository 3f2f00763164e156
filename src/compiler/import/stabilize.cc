#include "compiler/import/stabilize.h"

#include <algorithm>
#include <optional>

#include "base/dispatch.h"
#include "graph/op.h"

namespace rillet {
namespace {

bool IsRealFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBFloat16;
}

bool Is(const Node& node, std::initializer_list<std::string_view> ops, size_t inputs) {
  return node.op != nullptr && node.IsOneOf(ops) && node.inputs.size() == inputs &&
         !node.outputs.empty();
}

bool Rises(const Node& node) {
  return Is(node, {"Acosh", "Asin",    "Asinh", "Atan", "Atanh",    "Ceil",     "Elu",   "Erf",
                   "Exp",   "Expm1",   "Floor", "Log",  "Log1p",    "Relu",     "Relu6", "Rint",
                   "Selu",  "Sigmoid", "Sign",  "Sinh", "Softsign", "Softplus", "Sqrt",  "Tanh"},
            1);
}

bool Falls(const Node& node) { return Is(node, {"Acos", "Erfc", "Neg", "Rsqrt"}, 1); }

class Stabilizer {
 public:
  explicit Stabilizer(Graph& graph) : graph_(graph), uses_(graph.nodes().size()) {
    for (const auto& node : graph.nodes()) {
      for (const Value& input : node->inputs) ++uses_[input.node->id];
    }
    for (const Value& result : graph.results) ++uses_[result.node->id];
  }

  void Run() {
    for (size_t id = 0; id < uses_.size(); ++id) {
      Node& node = *graph_.nodes()[id];
      if (node.inputs.empty() || !IsRealFloat(DTypeOf(node.inputs[0]))) continue;
      if (Is(node, {"Log"}, 1)) {
        StabilizeLog(node);
      } else if (Is(node, {"Sub"}, 2)) {
        Node& power = *Source(node.inputs[0], /*alone=*/false);
        if (Is(power, {"Exp"}, 1) && ScalarOf(node.inputs[1]) == 1) Become(node, "Expm1", power);
      } else if (Is(node, {"ArgMax", "ArgMin"}, 2) && !IsFetched(node)) {
        for (int hops = 0; hops < kMaxHops && SkipMonotonic(node);) ++hops;
      }
    }
  }

 private:
  // An unchecked graph may have cycles.
  static constexpr int kMaxHops = 64;

  bool IsFetched(Node& node) const { return std::ranges::count(graph_.results, node.output()) > 0; }

  // The value behind the identities that calls leave. With `alone`, it stops where there are other
  // users.
  Value Behind(Value value, bool alone) const {
    for (int hops = 0; hops < kMaxHops && Is(*value.node, {"Identity"}, 1); ++hops) {
      if (alone && uses_[value.node->id] > 1) break;
      value = value.node->inputs[0];
    }
    return value;
  }
  Node* Source(Value value, bool alone) const { return Behind(value, alone).node; }
  // Those identities have no dtype yet.
  DType DTypeOf(Value value) const { return Behind(value, /*alone=*/false).dtype(); }

  std::optional<double> ScalarOf(Value value) const {
    const Node& node = *Source(value, /*alone=*/false);
    const Attr* attr = Is(node, {"Const"}, 0) ? node.attrs.Find("value") : nullptr;
    if (attr == nullptr || attr->kind() != Attr::Kind::kTensor) return std::nullopt;
    const Literal& literal = attr->AsLiteral();
    if (literal.shape.rank() > 0 || literal.dtype() != DTypeOf(value) ||
        !IsRealFloat(DTypeOf(value)))
      return std::nullopt;
    return Dispatch<Types<float, double, Float16, BFloat16>>(DTypeOf(value), [&]<class T>() {
      const T number = *literal.Expand().data<T>();
      if constexpr (std::is_same_v<T, double>) {
        return number;
      } else {
        return double{static_cast<float>(number)};
      }
    });
  }

  // `node` takes input number `input` of `inner`, and waits for all that lay between.
  void Bypass(Node& node, const Node& inner, int input) const {
    for (const Node* step = &node; step != &inner;) {
      step = step->inputs[0].node;
      node.controls.insert(node.controls.end(), step->controls.begin(), step->controls.end());
    }
    node.inputs[0] = inner.inputs[input];
  }

  void Become(Node& node, std::string_view op, const Node& inner, int input = 0) const {
    if (DTypeOf(inner.inputs[input]) != DTypeOf(node.inputs[0])) return;
    Bypass(node, inner, input);
    node.inputs.resize(1);
    node.op = FindOp(op);
  }

  void StabilizeLog(Node& log) const {
    if (const Node& inner = *Source(log.inputs[0], /*alone=*/true);
        Is(inner, {"Softmax"}, 1) && uses_[inner.id] == 1)
      return Become(log, "LogSoftmax", inner);
    const Node& sum = *Source(log.inputs[0], /*alone=*/false);
    if (!Is(sum, {"Add", "AddV2"}, 2)) return;
    for (const int one : {0, 1}) {
      if (ScalarOf(sum.inputs[one]) == 1) return Become(log, "Log1p", sum, 1 - one);
    }
  }

  bool SkipMonotonic(Node& extreme) const {
    const Node& inner = *Source(extreme.inputs[0], /*alone=*/true);
    if ((!Rises(inner) && !Falls(inner)) || uses_[inner.id] != 1 ||
        DTypeOf(inner.inputs[0]) != DTypeOf(extreme.inputs[0]))
      return false;
    // TensorFlow keeps these to fuse them.
    const Node& before = *Source(inner.inputs[0], /*alone=*/false);
    if (inner.IsOneOf({"Relu", "Relu6"}) && before.op != nullptr &&
        before.IsOneOf({"BiasAdd", "FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}))
      return false;
    Bypass(extreme, inner, 0);
    if (Falls(inner)) extreme.op = FindOp(extreme.Is("ArgMax") ? "ArgMin" : "ArgMax");
    return true;
  }

  Graph& graph_;
  std::vector<int> uses_;
};

}  // namespace

void StabilizeFormulas(Graph& linked) { Stabilizer(linked).Run(); }

}  // namespace rillet
