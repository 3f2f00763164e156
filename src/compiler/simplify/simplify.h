#pragma once

#include <optional>
#include <span>

#include "compiler/simplify/fold.h"
#include "compiler/simplify/variables.h"
#include "graph/graph.h"
#include "graph/kernel.h"
#include "graph/run_control.h"

namespace rillet {

struct SimplifyContext {
  const FoldedVariables& variables;
  const ModelContext& model;
  const RunControl& control;
  FoldBudget budget;
  // Off for a graph that has been through it before with these ranks, to save time.
  bool merge_duplicates = true;
};

// A copy of the graph for arguments with these facts, in which every value has its facts, and
// constants, variables, identities, duplicates, needless control edges and decided branches are
// folded away. Loops learn which of their inputs never change, and which shapes hold in every pass.
// It needs a Symbols::Scope, and stops with an error when the caller is interrupted.
//
// With `contradiction`, the graph's own facts are checked against the new ones. It is set to the
// name of a node at which they differ, or at which one symbol has two sizes.
Graph Simplify(const Graph& graph, std::span<const Fact> args, SimplifyContext context,
               std::optional<std::string>* contradiction = nullptr);

}  // namespace rillet
