#pragma once

#include <string>

#include "graph/graph.h"

namespace rillet {

// The graph for people to read, with a line for each node that computes, such as
//
//   %3: float32[s0,10] = MatMul(%0, float32[64,10], -, float32[10]) activation=Relu  # dense
//
// Constants stand where they are used, and regions are indented under their nodes.
std::string Dump(const Graph& graph);

}  // namespace rillet
