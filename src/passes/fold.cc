#include "passes/fold.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "graph/op.h"
#include "graph/prepared.h"
#include "graph/run_control.h"
#include "rillet/status.h"

namespace rillet {
namespace {

// Larger fills and tiles are quicker to redo in cache than to read from memory.
constexpr int64_t kMaxGrowthOfOneNode = int64_t{4} << 20;
// Room to widen 8-bit weights, and then to scale, shift and transpose them.
constexpr int64_t kResultBytesPerSourceByte = 16;
constexpr int64_t kSmallResultBytes = 256;

bool IsConstant(const Fact& fact) { return fact.value.valid(); }

double Bytes(const Fact& fact) {
  return IsKnown(fact.shape) ? static_cast<double>(fact.shape->elements()) * DTypeSize(fact.dtype)
                             : 0;
}

bool Fold(Node& node, bool makes_views, const Host& host, FoldBudget& budget) {
  double growth = 0;
  std::vector<const Tensor*> inputs;
  for (const Value& input : node.inputs) {
    inputs.push_back(&input.fact().value);
    growth -= Bytes(input.fact());
    if (budget.counted.insert(inputs.back()->data()).second)
      budget.result_bytes += kResultBytesPerSourceByte * static_cast<int64_t>(Bytes(input.fact()));
  }
  // Widening weights is always worth it: it is in proportion to the model's files.
  if (node.Is("Cast")) growth *= 8;
  double size = 0;
  for (const Fact& output : node.outputs) size += Bytes(output);
  growth += size;
  // Small results are in proportion to the graph, and shapes are made of them.
  if (!makes_views && size > static_cast<double>(std::max(budget.result_bytes, kSmallResultBytes)))
    return false;
  if (growth > static_cast<double>(std::min(kMaxGrowthOfOneNode, budget.growth_bytes)))
    return false;
  budget.growth_bytes -= static_cast<int64_t>(std::max(growth, 0.0));

  const auto start = RunControl::Clock::now();
  RunControl control;
  control.deadline = start + budget.time;
  control.CheckInterrupt();
  const absl::Cleanup charge = [&] { budget.time -= RunControl::Clock::now() - start; };
  const std::vector<Tensor> values = SoloStep::Run(node, inputs, host, control);
  for (size_t i = 0; i < values.size(); ++i) {
    node.outputs[i].shape = values[i].shape();
    node.outputs[i].value = values[i];
    budget.counted.insert(values[i].data());
    if (!makes_views) budget.result_bytes -= static_cast<int64_t>(values[i].bytes());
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
    // A handle inside a constant list would hide that its variable may be written.
    if (std::ranges::count(node.inputs, DType::kResource, &Value::dtype) > 0) return false;
    const bool makes_views = std::ranges::all_of(prepared->outputs, [](const OutputPlan& output) {
      return output.source == OutputPlan::Source::kView;
    });
    return Fold(node, makes_views, host, budget);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace rillet
