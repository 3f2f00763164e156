#pragma once

#include <span>

#include "compiler/simplify/fold.h"
#include "compiler/simplify/variables.h"
#include "graph/graph.h"
#include "graph/kernel.h"
#include "graph/run_control.h"

namespace rillet {

// A copy of the graph for arguments with these facts, in which every value has its facts, and
// constants, `variables`, identities, needless control edges and decided branches are folded away.
// Loops learn which of their inputs never change, and which shapes hold in every pass. The
// weights of products are left sealed. It stops with an error when `control` is interrupted.
Graph Simplify(const Graph& graph, std::span<const Fact> args, const FoldedVariables& variables,
               const ModelContext& model, const FoldBudget& budget = {},
               const RunControl& control = {});

}  // namespace rillet
