#include "graph/prepared.h"

#include <algorithm>

#include "base/error.h"
#include "graph/device.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

std::vector<Fact> InputFacts(const Node& node) {
  std::vector<Fact> facts;
  facts.reserve(node.inputs.size());
  for (const Value& input : node.inputs) facts.push_back(input.fact());
  return facts;
}

bool IsEmptyAndProvided(const OutputPlan& plan) {
  return plan.source == OutputPlan::Source::kExecutor && plan.fact.shape->elements() == 0;
}

Prepared Prepare(const Node& node, std::span<const Fact> facts,
                 std::span<const Tensor* const> values, const ModelContext& model,
                 bool shapes_only) {
  PrepareContext context(node, facts, values, model, shapes_only);
  Kernel kernel = model.device.Prepare(context);
  Prepared prepared{std::move(kernel), std::move(context.outputs()), context.scratch_bytes()};
  if (!node.op->Has(kStateful | kChecks) && !prepared.outputs.empty() &&
      std::ranges::all_of(prepared.outputs, IsEmptyAndProvided)) {
    prepared.kernel = nullptr;
  }
  return prepared;
}

}  // namespace

std::vector<int> HostInputs(const Node& node) {
  std::vector<int> positions;
  if (std::ranges::none_of(node.op->inputs, &ArgDef::host)) return positions;
  const std::vector<Port> ports = node.op->InputPorts(node.attrs);
  for (size_t index = 0; index < ports.size(); ++index) {
    if (ports[index].arg->host) positions.push_back(static_cast<int>(index));
  }
  return positions;
}

std::optional<Prepared> PrepareOnFacts(const Node& node, const ModelContext& model,
                                       bool shapes_only) {
  if (!node.op->Has(kAnyShape)) {
    const bool partial = shapes_only && node.op->Has(kPartialShapes);
    for (const Value& input : node.inputs) {
      const PartialShape& shape = input.fact().shape;
      if (!shape || !(partial || shape->known())) return std::nullopt;
      // No such tensor can arrive, and a kernel's tables would be as large.
      if (!shapes_only && shape->elements() > kMaxTensorBytes) return std::nullopt;
    }
    for (int index : HostInputs(node)) {
      if (!node.inputs[index].fact().value.valid()) return std::nullopt;
    }
  }
  const std::vector<Fact> facts = InputFacts(node);
  std::vector<const Tensor*> values;
  values.reserve(facts.size());
  for (const Fact& fact : facts) values.push_back(fact.value.valid() ? &fact.value : nullptr);
  return Prepare(node, facts, values, model, shapes_only);
}

Prepared PrepareOnValues(const Node& node, std::span<const Tensor* const> inputs,
                         const ModelContext& model) {
  std::vector<Fact> facts = InputFacts(node);
  for (size_t index = 0; index < facts.size(); ++index) {
    // A packed weight has no tensor.
    if (!facts[index].weight) facts[index].shape = inputs[index]->shape();
  }
  return Prepare(node, facts, inputs, model, /*shapes_only=*/false);
}

void BindOutput(const OutputPlan& plan, int output, RunContext& context) {
  switch (plan.source) {
    case OutputPlan::Source::kExecutor:
      context.Allocate(output, *plan.fact.shape);
      break;
    case OutputPlan::Source::kView:
      context.output(output) = context.input(plan.input).View(*plan.fact.shape, plan.first);
      break;
    case OutputPlan::Source::kConstant:
      context.output(output) = plan.fact.value;
      break;
    case OutputPlan::Source::kKernel:
      break;
  }
}

std::vector<Tensor> SoloStep::Run(const Node& node, std::span<const Tensor* const> inputs,
                                  const ModelContext& model, RunControl& control,
                                  Allocator* outputs) {
  const Prepared prepared = PrepareOnValues(node, inputs, model);
  const auto num_inputs = static_cast<int>(inputs.size());
  const auto num_outputs = static_cast<int>(node.outputs.size());

  std::vector<Tensor> slots(num_inputs + num_outputs);
  std::vector<Wiring::Input> wired;
  for (int index = 0; index < num_inputs; ++index) {
    slots[index] = *inputs[index];
    wired.push_back({.slot = index, .last_use = false});
  }
  Allocator& allocator = model.device.allocator({.on_host = true});
  const std::vector<Allocator*> allocators(num_outputs, outputs != nullptr ? outputs : &allocator);
  std::vector<DType> dtypes;
  dtypes.reserve(num_outputs);
  for (const Fact& fact : node.outputs) dtypes.push_back(fact.dtype);
  const Wiring wiring{wired, num_inputs, num_outputs, /*forwards=*/false, allocators, dtypes};
  const auto dead = std::make_unique<bool[]>(slots.size());
  Tensor scratch(DType::kUInt8, {static_cast<int64_t>(prepared.scratch_bytes)}, allocator);

  RunContext context;
  context.wiring_ = &wiring;
  context.slots_ = slots.data();
  context.dead_ = dead.get();
  context.scratch_ = scratch.data();
  context.pool_ = &model.device.pool();
  context.control_ = &control;
  for (int index = 0; index < num_outputs; ++index)
    BindOutput(prepared.outputs[index], index, context);
  if (prepared.kernel) prepared.kernel(context);
  slots.erase(slots.begin(), slots.begin() + num_inputs);
  return slots;
}

}  // namespace rillet
