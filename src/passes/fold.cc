#include "passes/fold.h"

#include <algorithm>

#include "graph/op.h"
#include "graph/prepared.h"
#include "graph/run_control.h"
#include "rillet/status.h"

namespace rillet {
namespace {

// Larger fills and tiles are quicker to redo in cache than to read from memory.
constexpr int64_t kMaxGrowthOfOneNode = int64_t{4} << 20;

bool IsConstant(const Fact& fact) { return fact.value.valid(); }

double Bytes(const Fact& fact) {
  return IsKnown(fact.shape) ? static_cast<double>(fact.shape->elements()) * DTypeSize(fact.dtype)
                             : 0;
}

bool Fold(Node& node, const Host& host, FoldBudget& budget) {
  double growth = 0;
  std::vector<const Tensor*> inputs;
  for (const Value& input : node.inputs) {
    inputs.push_back(&input.fact().value);
    growth -= Bytes(input.fact());
  }
  // Widening weights is always worth it: it is in proportion to the model's files.
  if (node.Is("Cast")) growth *= 8;
  for (const Fact& output : node.outputs) growth += Bytes(output);
  if (growth > static_cast<double>(std::min(kMaxGrowthOfOneNode, budget.growth_bytes)))
    return false;
  budget.growth_bytes -= static_cast<int64_t>(std::max(growth, 0.0));

  const auto start = RunControl::Clock::now();
  RunControl control;
  control.deadline = start + budget.time;
  control.CheckInterrupt();
  const std::vector<Tensor> values = SoloStep::Run(node, inputs, host, control);
  budget.time -= RunControl::Clock::now() - start;
  for (size_t i = 0; i < values.size(); ++i) {
    node.outputs[i].shape = values[i].shape();
    node.outputs[i].value = values[i];
  }
  return true;
}

}  // namespace

bool InferAndFold(Node& node, const Host& host, FoldBudget& budget) {
  for (Fact& output : node.outputs) output = {output.dtype};
  try {
    std::optional<Prepared> prepared = PrepareOnFacts(node, host, /*shapes_only=*/true);
    if (!prepared) return false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Fact& fact = prepared->outputs[i].fact;
      // Counting throws if the shape is too large.
      if (fact.shape) std::ignore = fact.shape->elements();
      node.outputs[i] = std::move(fact);
    }
    if (node.op->Has(kStateful | kMakesDead | kSeesDead) || !node.regions.empty()) return false;
    if (!node.outputs.empty() && std::ranges::all_of(node.outputs, IsConstant)) return true;
    if (!std::ranges::all_of(node.inputs, IsConstant, &Value::fact)) return false;
    return Fold(node, host, budget);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace rillet
