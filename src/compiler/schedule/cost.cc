#include "compiler/schedule/cost.h"

#include <cmath>

#include "graph/control_flow.h"
#include "graph/op.h"

namespace rillet {
namespace {

constexpr double kStepCycles = 50;
constexpr double kCyclesPerElement = 0.5;
constexpr double kCyclesPerMultiplyAdd = 1.0 / 16;
// Below this, splitting a step gains little.
constexpr double kDivisibleCycles = 50'000;
// Guesses for what only the run will show.
constexpr double kUnknownElements = 1'000;
constexpr double kLoopPasses = 50;

double Elements(const Fact& fact) {
  return IsKnown(fact.shape) ? static_cast<double>(fact.shape->elements()) : kUnknownElements;
}

double MultiplyAdds(const Node& node) {
  if (!node.op->Has(kMultiplies | kConvolves) || node.inputs.size() < 2) return 0;
  const bool convolves = node.op->Has(kConvolves);
  const double output = Elements(node.outputs[0]);
  const double weights = Elements(node.inputs[1].fact());
  // Exact for one matrix product, where the three sizes are MK, KN and MN.
  if (!convolves) return std::sqrt(Elements(node.inputs[0].fact()) * weights * output);
  const PartialShape& shape = node.outputs[0].shape;
  return IsKnown(shape) && output > 0 && shape->rank() > 0
             ? output / static_cast<double>(shape->back()) * weights
             : 0;
}

}  // namespace

Cost EstimateCost(const Node& node) {
  if (node.op->prepare == nullptr) return {};
  if (node.op->Has(kReshapes)) return {.serial = kStepCycles};
  Cost cost;
  for (const auto& region : node.regions) {
    for (const auto& inner : region->nodes()) cost += EstimateCost(*inner);
  }
  if (!node.regions.empty()) {
    const double times =
        node.Is(kChoiceOp) ? 1.0 / static_cast<double>(node.regions.size()) : kLoopPasses;
    return {cost.serial * times, cost.divisible * times};
  }
  double cycles = kStepCycles + MultiplyAdds(node) * kCyclesPerMultiplyAdd;
  for (const Fact& output : node.outputs) cycles += Elements(output) * kCyclesPerElement;
  return cycles < kDivisibleCycles ? Cost{.serial = cycles} : Cost{.divisible = cycles};
}

}  // namespace rillet
