// What can be known of one node before it runs.
#pragma once

#include <chrono>

#include "absl/container/flat_hash_set.h"
#include "graph/graph.h"
#include "graph/kernel.h"

namespace rillet {

// Folding trades memory and load time for run time, so one compilation may spend only this much.
struct FoldBudget {
  // Beyond the size of the folded nodes' inputs.
  int64_t growth_bytes = int64_t{64} << 20;
  // For all results together. Each constant of the model adds to it, once however often it is used.
  int64_t result_bytes = int64_t{64} << 20;
  absl::flat_hash_set<const void*> counted;
  std::chrono::steady_clock::duration time = std::chrono::seconds(10);
};

// Sets the facts of the node's outputs from those of its inputs, with values where they follow.
// Returns whether the node need not run at all. A node that would fail is left to fail when it
// runs, since it may be on a branch that is never taken.
bool InferAndFold(Node& node, const Host& host, FoldBudget& budget);

}  // namespace rillet
