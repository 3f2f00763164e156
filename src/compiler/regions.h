// Edits to the inputs and outputs of simplified loops and choices.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace rillet {

// Whether a loop's body returns its argument number `index` unchanged.
bool ReturnsItsArg(const Graph& body, size_t index);

// For each argument, whether any of the regions uses it.
std::vector<bool> UsedArgs(std::span<const Graph* const> regions);

// Keeps just these arguments, in this order. The others must be unused.
void KeepArgs(Graph& region, std::span<const int> kept);

// Visits the graph, and then the regions that it has by then, at any depth. They may be changed, so
// no graph that is in use may share them.
void ForEachGraph(Graph& graph, absl::FunctionRef<void(Graph&)> visit);

// The value of a `list(type)` attribute for these values.
Attr DTypesOf(std::span<const Value> values);

}  // namespace rillet
