#include "tests/compiler/terms.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/error.h"

namespace rillet {
namespace {

constexpr int64_t kMaxElements = 40'000;

Name OutputOf(const Name& node, int output) {
  return output == 0 ? node : absl::StrCat(node, ":", output);
}

}  // namespace

int64_t Formula::dim(int axis) const {
  Require(axis >= 0 && axis < rank(), "there is no axis ", axis);
  const auto agrees = [&](const Tensor& value) { return value.dim(axis) == values[0].dim(axis); };
  return std::ranges::all_of(values, agrees) ? values[0].dim(axis) : -1;
}

Term Fed(std::vector<Tensor> values) {
  return std::make_shared<Formula>(Formula{.values = std::move(values)});
}

Term Fixed(const Tensor& value) {
  return std::make_shared<Formula>(
      Formula{.op = "Const", .values = std::vector(Formula::kRuns, value)});
}

Term Apply(const std::string& op, Terms inputs, Attrs attrs, int output) {
  Trial alone(0);
  std::vector<Name> names;
  for (const Term& input : inputs) names.push_back(alone.Input(std::nullopt, input->dtype()));
  const Name name = OutputOf(alone.Op(op, names, attrs), output);
  Formula formula = {op, std::move(inputs), std::move(attrs), output};
  for (int run = 0; run < Formula::kRuns; ++run) {
    std::vector<Tensor> feeds;
    for (const Term& input : formula.inputs) feeds.push_back(input->values[run]);
    const Tensor& value = formula.values.emplace_back(alone.Run({name}, feeds)[0]);
    Require(value.size() <= kMaxElements && value.rank() <= 6 && value.rank() == formula.rank(),
            "the output is too large, or has no one rank");
  }
  return std::make_shared<Formula>(std::move(formula));
}

bool DependsOn(const Term& term, const Term& source) {
  std::set<Term> seen = {term};
  for (Terms pending = {term}; !pending.empty();) {
    const Term next = std::move(pending.back());
    pending.pop_back();
    for (const Term& input : next->inputs) {
      if (seen.insert(input).second) pending.push_back(input);
    }
  }
  return seen.contains(source);
}

// NOLINTNEXTLINE(misc-no-recursion): the formulas are small.
Name TermWriter::Write(const Term& term) {
  if (const auto found = names.find(term); found != names.end()) return found->second;
  if (term->op == "Const") {
    const Name constant = t_.Constant(term->values[0]);
    return names[term] = wrap ? wrap(constant, term->dtype()) : constant;
  }
  std::vector<Name> inputs;
  for (const Term& input : term->inputs) inputs.push_back(Write(input));
  if (adds_checks_ && !floats_.empty() && t_.OneIn(8)) {
    const Name& checked = floats_[t_.Between(0, std::ssize(floats_) - 1)];
    inputs.push_back("^" + t_.Op("CheckNumerics", {checked}, {{"message", ""}}));
  }
  const Name name = OutputOf(t_.Op(term->op, inputs, term->attrs), term->output);
  if (term->dtype() == DType::kFloat32) floats_.push_back(name);
  return names[term] = name;
}

}  // namespace rillet
