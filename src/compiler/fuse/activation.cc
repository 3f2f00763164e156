#include "compiler/fuse/activation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/match.h"
#include "graph/op.h"

namespace rillet {
namespace {

constexpr size_t kMaxNodes = 12;

// Coefficients of 1, x, x^2 and x^3.
using Polynomial = std::array<double, 4>;
constexpr Polynomial kZero = {};
constexpr Polynomial kOne = {1};
constexpr Polynomial kX = {0, 1};

// plain(x) + factor(x) * function(argument(x)), where `function` names an op or is empty.
struct Formula {
  Polynomial plain = {};
  Polynomial factor = {};
  std::string_view function;
  Polynomial argument = {};
};

struct Known {
  std::string_view name;
  Formula formula;
};

constexpr double kGeluTanhScale = std::numbers::inv_sqrtpi * std::numbers::sqrt2;
constexpr Known kKnown[] = {
    {"Relu", {kZero, kOne, "Relu", kX}},
    {"Relu6", {kZero, kOne, "Relu6", kX}},
    {"Elu", {kZero, kOne, "Elu", kX}},
    {"Sigmoid", {kZero, kOne, "Sigmoid", kX}},
    {"Tanh", {kZero, kOne, "Tanh", kX}},
    {"Swish", {kZero, kX, "Sigmoid", kX}},
    {"HardSwish", {kZero, {0, 1.0 / 6}, "Relu6", {3, 1}}},
    {"GeluErf", {{0, 0.5}, {0, 0.5}, "Erf", {0, 1 / std::numbers::sqrt2}}},
    {"GeluTanh", {{0, 0.5}, {0, 0.5}, "Tanh", {0, kGeluTanhScale, 0, 0.044715 * kGeluTanhScale}}},
};

// Constants were rounded to float32 when the model was saved.
bool Close(const Polynomial& a, const Polynomial& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return std::abs(x - y) <= 3e-7 * std::abs(y); });
}

Polynomial Scaled(Polynomial p, double by) {
  for (double& coefficient : p) coefficient *= by;
  return p;
}

std::optional<Polynomial> Times(const Polynomial& a, const Polynomial& b) {
  Polynomial product = {};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Formula> Times(Formula a, Formula b) {
  if (!b.function.empty()) std::swap(a, b);
  const auto plain = Times(a.plain, b.plain);
  const auto factor = Times(a.factor, b.plain);
  if (!b.function.empty() || !plain || !factor) return std::nullopt;
  return Formula{*plain, *factor, a.function, a.argument};
}

std::optional<Formula> Plus(Formula a, Formula b) {
  if (!b.function.empty()) std::swap(a, b);
  if (!b.function.empty()) return std::nullopt;
  for (size_t i = 0; i < a.plain.size(); ++i) {
    // Terms that cancel in algebra do not in floats, and a model may rely on that to round.
    if (a.plain[i] * b.plain[i] < 0) return std::nullopt;
    a.plain[i] += b.plain[i];
  }
  return a;
}

Formula Negated(const Formula& a) {
  return {Scaled(a.plain, -1), Scaled(a.factor, -1), a.function, a.argument};
}

std::optional<Formula> Unary(std::string_view op, const Formula& a) {
  if (op == "Neg") return Negated(a);
  if (op == "Square") return Times(a, a);
  if (!a.function.empty()) return std::nullopt;
  if (op != "Erf" && op != "Erfc") return Formula{kZero, kOne, op, a.plain};
  // erf is odd, and erfc is 1 - erf.
  const double sign = a.plain[1] < 0 ? -1 : 1;
  const Formula erf = {kZero, {sign}, "Erf", Scaled(a.plain, sign)};
  return op == "Erf" ? erf : Plus(Negated(erf), {kOne});
}

std::optional<Formula> Binary(std::string_view op, const Formula& a, const Formula& b) {
  if (op == "AddV2") return Plus(a, b);
  if (op == "Sub") return Plus(a, Negated(b));
  if (op == "Mul") return Times(a, b);
  const double constant = b.plain[0];
  if (!b.function.empty() || b.plain != Polynomial{constant}) return std::nullopt;
  if (op == "RealDiv") return Times(a, {{1 / constant}});
  if (op != "Pow" || constant != 3) return std::nullopt;
  const auto square = Times(a, a);
  return square ? Times(*square, a) : std::nullopt;
}

// No spelling of an activation has huge or tiny factors, which could overflow on the way.
bool IsModerate(const Formula& formula) {
  const auto moderate = [](double x) { return x == 0 || (std::abs(x) > 1e-3 && std::abs(x) < 10); };
  return std::ranges::all_of(formula.plain, moderate) &&
         std::ranges::all_of(formula.factor, moderate);
}

std::string_view NameOf(const Formula& formula) {
  for (const auto& [name, known] : kKnown) {
    if (formula.function == known.function && Close(formula.plain, known.plain) &&
        Close(formula.factor, known.factor) && Close(formula.argument, known.argument)) {
      return name;
    }
  }
  return {};
}

}  // namespace

std::optional<ActivationMatch> MatchActivation(Node* source, const Rewriter& graph) {
  if (Node* only = graph.only_consumer(source); only != nullptr && only->Is("LeakyRelu")) {
    return ActivationMatch{"LeakyRelu", only->attrs["alpha"].AsFloat(), {only}};
  }
  std::vector<Node*> nodes = {source};
  std::vector<Formula> formulas = {{kX}};
  // The consumers of `nodes` that are not yet among them.
  std::vector<Node*> frontier;
  while (nodes.size() <= kMaxNodes && graph.mergeable(nodes.back())) {
    const auto consumers = graph.consumers(nodes.back());
    if (consumers.empty() || consumers.size() > kMaxNodes) break;
    frontier.insert(frontier.end(), consumers.begin(), consumers.end());
    Node* node = *std::ranges::min_element(frontier, {}, &Node::id);
    std::erase(frontier, node);
    if (node->outputs.size() != 1 || node->outputs[0].shape != source->outputs[0].shape) break;

    std::vector<Formula> operands;
    for (const Value& input : node->inputs) {
      if (const auto inner = std::ranges::find(nodes, input.node); inner != nodes.end()) {
        operands.push_back(formulas[inner - nodes.begin()]);
      } else if (const std::optional<float> constant = ScalarConstant(input)) {
        operands.push_back({{*constant}});
      } else {
        return std::nullopt;
      }
    }
    const std::optional<Formula> formula = operands.size() == 1 ? Unary(node->op->name, operands[0])
                                           : operands.size() == 2
                                               ? Binary(node->op->name, operands[0], operands[1])
                                               : std::nullopt;
    if (!formula || !IsModerate(*formula)) break;
    nodes.push_back(node);
    formulas.push_back(*formula);
    if (const std::string_view name = NameOf(*formula); frontier.empty() && !name.empty()) {
      // Steps that undo each other around a single op still round.
      if (name == formula->function && nodes.size() > 2) break;
      return ActivationMatch{name, 0, {nodes.begin() + 1, nodes.end()}};
    }
  }
  return std::nullopt;
}

}  // namespace rillet
