// Static shapes: what holds for a graph's tensors if feeds keep to their placeholders' shapes.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "c_api/graph.h"
#include "graph/fact.h"
#include "graph/kernel.h"

namespace rillet::c_api {

struct Known {
  // Only small values are kept. For a variable's handle, `element_shape` is the variable's shape.
  Fact fact;
  // The value is made of dimensions, and those that are not known are kUnknownDim.
  bool partial = false;
  // It depends on no feed and no state.
  bool constant = false;
};

// What follows for a node's outputs from its inputs. Where they conflict, nothing follows: that is
// for a run to report. `outputs` arrives with its dtypes set.
void InferOutputs(const OpDef& op, const NodeDef& node, std::span<const Known> inputs,
                  const ModelContext& model, std::span<Known> outputs);

// Infers on demand, and remembers. Callers hold the graph's lock exclusively.
class StaticShapes {
 public:
  explicit StaticShapes(const GraphState& graph);

  // `output` must have passed GraphState::NodeOf(). The reference lasts until the next call.
  Known& Of(TF_Output output);

 private:
  void Infer(const TF_Operation& operation, const ModelContext& model);

  const GraphState& graph_;
  const std::shared_ptr<Device> device_;
  // An operation whose inputs are still being visited has an entry with no outputs.
  std::unordered_map<const TF_Operation*, std::vector<Known>> known_;
  // How many outputs in `known_` are not their operation's first.
  int64_t extra_outputs_ = 0;
};

}  // namespace rillet::c_api
