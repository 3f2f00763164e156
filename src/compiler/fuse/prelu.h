#pragma once

#include "graph/graph.h"

namespace rillet {

// Turns the ways in which libraries spell "x if it is positive, else x times a constant" into one
// node: a LeakyRelu if there is one slope, and else a _RilletPRelu.
void FuseSlopes(Graph& graph);

}  // namespace rillet
