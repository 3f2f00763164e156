#include "session/node_check.h"

#include <algorithm>

#include "base/error.h"
#include "device/cpu_device.h"
#include "graph/op.h"
#include "graph/prepared.h"
#include "graph/run_control.h"
#include "tensor/default_allocator.h"

namespace rillet {
namespace {

// Enough for shapes, axes and conditions, and little enough to bound the work of folding.
constexpr int64_t kMaxValueElements = 1024;
// For all such values together. Past it, less is known.
constexpr size_t kMemoryLimit = 64 << 20;

bool IsSmall(const Fact& fact) {
  return IsPlain(fact.dtype) && IsKnown(fact.shape) && fact.shape->elements() <= kMaxValueElements;
}

bool IsConstant(const Fact& fact) { return fact.value.valid(); }

// Such a node's kernel is not run.
bool GivesNothing(const Node& node) {
  return !node.outputs.empty() && std::ranges::all_of(node.outputs, [](const Fact& output) {
    return output.shape && std::ranges::count(*output.shape, 0) > 0;
  });
}

void ReadConstant(const Literal& literal, Fact& fact) {
  fact.shape = literal.shape;
  // The names of a checkpoint's tensors may be many, and cost nothing to share.
  const bool texts =
      fact.dtype == DType::kString && literal.values.size() == literal.shape.elements();
  if (literal.dtype() == fact.dtype && (texts || IsSmall(fact))) fact.value = literal.Expand();
}

// Prepare asks for a shape or a value only when it needs it, and fails with INTERNAL if that is
// unknown. Any other error has come first, from the attributes and dtypes.
void PrepareAsFarAsKnown(const Node& node, const ModelContext& model) {
  std::vector<Fact> facts;
  std::vector<const Tensor*> values;
  for (const Value& input : node.inputs) {
    Fact& fact = facts.emplace_back(input.fact());
    if (!IsKnown(fact.shape)) fact.shape.reset();
    values.push_back(IsConstant(fact) ? &input.fact().value : nullptr);
  }
  PrepareContext context(node, facts, values, model, /*shapes_only=*/true);
  model.device.Prepare(context);
}

}  // namespace

NodeChecker::NodeChecker() : device_(OpenCpuDevice({.threads = 1, .memory_limit = kMemoryLimit})) {}

std::vector<Fact> NodeChecker::Check(const Node& node, std::vector<Fact> inputs) {
  // Its outputs stand for the node's inputs.
  Node sources{.outputs = std::move(inputs)};
  Node copy{.name = node.name, .op = node.op, .attrs = node.attrs};
  for (int i = 0; std::cmp_less(i, sources.outputs.size()); ++i)
    copy.inputs.push_back(sources.output(i));
  for (const Fact& output : node.outputs) copy.outputs.push_back({output.dtype});

  bool settled = node.IsOneOf({"Const", "HostConst"});
  try {
    const ScopedDefaultAllocator allocator(device_->allocator({.on_host = true}));
    if (settled) {
      ReadConstant(node.attrs["value"].AsLiteral(), copy.outputs[0]);
    } else {
      Infer(copy);
      settled = Fold(copy);
    }
  } catch (const Error& error) {
    // These two are about this attempt, and not about the node.
    if (error.code() != Code::kInternal && error.code() != Code::kResourceExhausted) throw;
  }
  if (!settled && !GivesNothing(copy)) trials_.RequireSupport(copy);
  return std::move(copy.outputs);
}

void NodeChecker::Infer(Node& node) {
  std::optional<Prepared> prepared = PrepareOnFacts(node, model_, /*shapes_only=*/true);
  if (!prepared) return PrepareAsFarAsKnown(node, model_);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Fact& fact = prepared->outputs[i].fact;
    // Counting throws if the shape is too large.
    if (fact.shape) std::ignore = fact.shape->elements();
    node.outputs[i] = std::move(fact);
  }
}

// Returns whether the node has been seen to work.
bool NodeChecker::Fold(Node& node) {
  if (!node.outputs.empty() && std::ranges::all_of(node.outputs, IsConstant)) return true;
  std::vector<const Tensor*> values;
  for (const Value& input : node.inputs) {
    if (!IsConstant(input.fact()) || input.dtype() == DType::kResource) return false;
    values.push_back(&input.fact().value);
  }
  if (node.op->Has(kStateful) || !std::ranges::all_of(node.outputs, IsSmall)) return false;
  RunControl control;
  std::vector<Tensor> results = SoloStep::Run(node, values, model_, control);
  for (size_t i = 0; i < results.size(); ++i) node.outputs[i].value = std::move(results[i]);
  return true;
}

}  // namespace rillet
