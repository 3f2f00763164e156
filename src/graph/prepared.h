// Preparing one node, and running it outside a plan.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/kernel.h"

namespace rillet {

// What a node's Prepare gave.
struct Prepared {
  Kernel kernel;
  std::vector<OutputPlan> outputs;
  size_t scratch_bytes = 0;
};

// The positions of the inputs whose values Prepare reads.
std::vector<int> HostInputs(const Node& node);

// Prepares the node on its inputs' facts alone. Empty if they say too little.
std::optional<Prepared> PrepareOnFacts(const Node& node, const ModelContext& model,
                                       bool shapes_only);

// Prepares the node for these very inputs.
Prepared PrepareOnValues(const Node& node, std::span<const Tensor* const> inputs,
                         const ModelContext& model);

// Provides the output that `plan` describes, unless it is the kernel's to set.
void BindOutput(const OutputPlan& plan, int output, RunContext& context);

// Runs one node at once, as constant folding does.
class SoloStep {
 public:
  // Outputs come from the device's host memory, unless `outputs` is given.
  static std::vector<Tensor> Run(const Node& node, std::span<const Tensor* const> inputs,
                                 const ModelContext& model, RunControl& control,
                                 Allocator* outputs = nullptr);
};

}  // namespace rillet
