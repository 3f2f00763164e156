// Finding what a graph under construction already has.
#pragma once

#include <string>

#include "graph/graph.h"

namespace rillet {

// Nodes that are sure to give the same values have the same key. It is empty for a node that must
// not be merged with another.
std::string KeyOf(const Node& node);
std::string KeyOf(const Fact& constant);

}  // namespace rillet
