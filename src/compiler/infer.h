// The facts of a node's outputs, from those of its inputs. Both need a Symbols::Scope.
#pragma once

#include <optional>

#include "graph/prepared.h"

namespace rillet {

// Asks the node's Prepare. Empty if the inputs say too little, or if the node would fail: that is
// left for the run, since it may be on a branch that is never taken.
std::optional<Prepared> InferFacts(Node& node, const ModelContext& model);

// Gives each open dim that has no symbol a new one, so that shapes are equal only if sizes are.
void NameOpenDims(Fact& fact);
// For plans, whose kernels know nothing of symbols. It also changes the regions, in place.
void ForgetSymbols(Graph& graph);

}  // namespace rillet
