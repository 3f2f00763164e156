// Libraries spell layer normalisation in many ways, so this compares algebra rather than patterns.
#include "compiler/fuse/norms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

constexpr size_t kMaxNodes = 32;
constexpr size_t kMaxTerms = 4;

// The powers of x, of its row's mean and variance, and of sqrt(variance + epsilon).
using Monomial = std::array<int, 4>;
constexpr Monomial kOne = {}, kX = {1}, kMean = {0, 1}, kVariance = {0, 0, 1};
constexpr Monomial kDeviation = {0, 0, 0, 1}, kPerDeviation = {0, 0, 0, -1};
constexpr Monomial kScaledX = {1, 0, 0, -1}, kScaledMean = {0, 1, 0, -1};

// One number for all columns, or one for each.
using Coefficient = std::vector<double>;
using Polynomial = std::map<Monomial, Coefficient>;

double At(const Coefficient& c, size_t column) { return c[c.size() == 1 ? 0 : column]; }

void AddProduct(Polynomial& sum, const Monomial& monomial, const Coefficient& a,
                const Coefficient& b) {
  Coefficient& total = sum.try_emplace(monomial, 1, 0.0).first->second;
  total.resize(std::max({total.size(), a.size(), b.size()}), double{total[0]});
  for (size_t i = 0; i < total.size(); ++i) total[i] += At(a, i) * At(b, i);
  if (std::ranges::all_of(total, [&](double value) { return value == total[0]; })) total.resize(1);
  if (total == Coefficient{0}) sum.erase(monomial);
}

Polynomial Plus(Polynomial a, const Polynomial& b, double sign = 1) {
  for (const auto& [monomial, coefficient] : b) AddProduct(a, monomial, coefficient, {sign});
  return a;
}

Polynomial Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Monomial monomial;
      std::ranges::transform(left, right, monomial.begin(), std::plus());
      AddProduct(product, monomial, left_coefficient, right_coefficient);
    }
  }
  return product;
}

Polynomial Just(const Monomial& monomial, double coefficient = 1) {
  return {{monomial, {coefficient}}};
}

// Follows what is computed from x, taken as rows of `columns` numbers.
class NormMatcher {
 public:
  NormMatcher(Value x, int64_t columns, const Uses& uses)
      : x_(x), columns_(columns), rows_(x.fact().shape->elements() / columns), uses_(uses) {}

  // Replaces the longest normalisation of x that nothing else looks into.
  void Rewrite(Graph& graph) {
    Explore(graph);
    for (auto last = known_.rbegin(); last != known_.rend(); ++last) {
      Polynomial formula = last->second;
      const Coefficient gamma = Take(formula, kScaledX);
      const Coefficient beta = Take(formula, kOne);
      AddProduct(formula, kScaledMean, gamma, {1});
      Node& node = *graph.nodes()[last->first];
      if (!formula.empty() || gamma == Coefficient{0} || !IsFinite(gamma) || !IsFinite(beta))
        continue;
      const std::vector<Node*> nodes = PrivateAncestry(graph, node);
      if (nodes.empty()) continue;
      const Value x =
          x_.fact().shape->back() == columns_ ? x_ : Reshaped(graph, x_, {rows_, columns_});
      Substitute(graph, nodes,
                 AddLike(graph, node, "_RilletLayerNorm",
                         {x, graph.AddConstant(node.name, Vector(gamma)),
                          graph.AddConstant(node.name, Vector(beta))},
                         {{"epsilon", *epsilon_}}, *x.fact().shape));
      return;
    }
  }

 private:
  static Coefficient Take(Polynomial& formula, const Monomial& monomial) {
    auto entry = formula.extract(monomial);
    return entry ? std::move(entry.mapped()) : Coefficient{0};
  }

  static bool IsFinite(const Coefficient& c) {
    return std::ranges::all_of(c, [](double x) { return std::isfinite(static_cast<float>(x)); });
  }

  Tensor Vector(const Coefficient& c) const {
    Tensor vector(DType::kFloat32, {columns_});
    for (int64_t i = 0; i < columns_; ++i) vector.data<float>()[i] = static_cast<float>(At(c, i));
    return vector;
  }

  void Explore(const Graph& graph) {
    std::set<int> frontier;
    for (const Node* node = x_.node; known_.size() < kMaxNodes;) {
      if (uses_.consumers(node).size() > kMaxNodes) return;
      for (const Node* consumer : uses_.consumers(node)) frontier.insert(consumer->id);
      std::optional<Polynomial> formula;
      while (!formula || formula->size() > kMaxTerms) {
        if (frontier.empty()) return;
        node = graph.nodes()[frontier.extract(frontier.begin()).value()].get();
        formula = Evaluate(*node);
      }
      known_[node->id] = *std::move(formula);
    }
  }

  // The nodes between x and `last`, in order; or none, if others use them too.
  std::vector<Node*> PrivateAncestry(const Graph& graph, Node& last) const {
    std::vector<Node*> nodes = {&last};
    const auto taken = [&](const Node* node) { return std::ranges::count(nodes, node) > 0; };
    if (last.outputs.size() > 1 && !uses_.mergeable(&last)) return {};
    for (auto entry = known_.find(last.id); entry != known_.begin();) {
      Node* node = graph.nodes()[(--entry)->first].get();
      if (std::ranges::none_of(uses_.consumers(node), taken)) continue;
      if (!uses_.mergeable(node) || !std::ranges::all_of(uses_.consumers(node), taken)) return {};
      nodes.push_back(node);
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  // Whether its last axis runs along the rows, or stands for them.
  bool IsLaidOutInRows(const Shape& shape) const {
    return shape.rank() > 0 && (shape.back() == columns_ || shape.back() == 1) &&
           shape.elements() == rows_ * shape.back();
  }

  std::optional<Polynomial> Computed(Value value) const {
    if (value == x_) return Just(kX);
    const auto found = known_.find(value.node->id);
    if (found == known_.end() || value.index != 0) return std::nullopt;
    return found->second;
  }

  std::optional<Polynomial> Operand(Value value) const {
    const Tensor& constant = value.fact().value;
    if (!constant.valid()) {
      if (!IsFixedFloat(value.fact()) || !IsLaidOutInRows(*value.fact().shape)) return std::nullopt;
      return Computed(value);
    }
    if (constant.dtype() != DType::kFloat32 ||
        (constant.size() != 1 &&
         (constant.size() != columns_ || constant.shape().back() != columns_)))
      return std::nullopt;
    Polynomial formula;
    const auto values = constant.values<float>();
    AddProduct(formula, kOne, {values.begin(), values.end()}, {1});
    return formula;
  }

  std::optional<Polynomial> Evaluate(const Node& node) {
    if (node.inputs.empty() || node.outputs.empty() || !IsFixedFloat(node.outputs[0]))
      return std::nullopt;
    if (node.Is("Reshape") || node.Is("Identity") || node.Is("StopGradient"))
      return Computed(node.inputs[0]);
    if (node.op->name.starts_with("FusedBatchNorm")) return BatchNorm(node);
    const std::optional<Polynomial> a = Operand(node.inputs[0]);
    if (!a) return std::nullopt;
    if (node.Is("Mean")) return Mean(node, *a);
    if (!IsLaidOutInRows(*node.outputs[0].shape)) return std::nullopt;
    if (node.Is("Neg")) return Plus({}, *a, -1);
    if (node.Is("Square")) return Times(*a, *a);
    if (node.Is("Sqrt")) return Root(*a, kDeviation);
    if (node.Is("Rsqrt")) return Root(*a, kPerDeviation);
    if (node.Is("Reciprocal") && *a == Just(kDeviation)) return Just(kPerDeviation);

    const std::optional<Polynomial> b =
        node.inputs.size() == 2 ? Operand(node.inputs[1]) : std::nullopt;
    if (!b) return std::nullopt;
    if (node.Is("Add") || node.Is("AddV2")) return Plus(*a, *b);
    if (node.Is("Sub")) return Plus(*a, *b, -1);
    if (node.Is("Mul")) return Times(*a, *b);
    if (node.Is("SquaredDifference")) return Times(Plus(*a, *b, -1), Plus(*a, *b, -1));
    if (node.Is("Pow") && *b == Just(kOne, 2)) return Times(*a, *a);
    if (node.Is("RealDiv") && *b == Just(kDeviation)) return Times(*a, Just(kPerDeviation));
    return std::nullopt;
  }

  std::optional<Polynomial> Mean(const Node& node, const Polynomial& a) const {
    const Tensor& axes = node.inputs[1].fact().value;
    const Shape& shape = *node.inputs[0].fact().shape;
    if (!axes.valid() || axes.size() != 1 || shape.back() != columns_ ||
        (IntAt(axes, 0) != -1 && IntAt(axes, 0) != shape.rank() - 1))
      return std::nullopt;
    const Polynomial centred = Plus(Just(kX), Just(kMean), -1);
    if (a == Just(kX)) return Just(kMean);
    if (a == Times(centred, centred)) return Just(kVariance);
    if (a == Times(Just(kX), Just(kX)))
      return Plus(Just(kVariance), Times(Just(kMean), Just(kMean)));
    return std::nullopt;
  }

  // Whether `epsilon` is usable, and the only one.
  bool UseEpsilon(double epsilon) {
    if (!(epsilon > 0)) return false;
    epsilon_ = epsilon_.value_or(static_cast<float>(epsilon));
    return epsilon_ == static_cast<float>(epsilon);
  }

  std::optional<Polynomial> Root(Polynomial a, const Monomial& result) {
    const Coefficient epsilon = Take(a, kOne);
    if (a != Just(kVariance) || epsilon.size() != 1 || !UseEpsilon(epsilon[0])) return std::nullopt;
    return Just(result);
  }

  // Keras 2 makes each row a channel, and normalises that as in training.
  std::optional<Polynomial> BatchNorm(const Node& node) {
    const auto is_all = [&](int input, float wanted) {
      const Tensor& constant = node.inputs[input].fact().value;
      return constant.dtype() == DType::kFloat32 &&
             std::ranges::count(constant.values<float>(), wanted) == rows_;
    };
    if (node.inputs[0] != x_ || !node.attrs["is_training"].AsBool() ||
        node.attrs["data_format"].AsString() != "NCHW" ||
        x_.fact().shape != Shape{1, rows_, columns_, 1} || !is_all(1, 1) || !is_all(2, 0) ||
        !UseEpsilon(node.attrs["epsilon"].AsFloat()))
      return std::nullopt;
    return Plus(Just(kScaledX), Just(kScaledMean), -1);
  }

  const Value x_;
  const int64_t columns_;
  const int64_t rows_;
  const Uses& uses_;
  // By node id.
  std::map<int, Polynomial> known_;
  std::optional<float> epsilon_;
};

}  // namespace

void FuseLayerNorms(Graph& graph) {
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  std::set<std::pair<int, int>> tried;
  for (size_t id = 0; id < count; ++id) {
    const Node& node = *graph.nodes()[id];
    const bool is_batch_norm = node.op->name.starts_with("FusedBatchNorm");
    if (!node.Is("Mean") && !is_batch_norm) continue;
    const Value x = node.inputs[0];
    if (!IsFixedFloat(x.fact()) || x.fact().shape->rank() < (is_batch_norm ? 4 : 1)) continue;
    const int64_t columns = is_batch_norm ? (*x.fact().shape)[2] : x.fact().shape->back();
    if (columns > 1 && tried.emplace(x.node->id, x.index).second)
      NormMatcher(x, columns, uses).Rewrite(graph);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
