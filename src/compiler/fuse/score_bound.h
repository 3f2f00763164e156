#pragma once

#include <optional>

#include "graph/graph.h"

namespace rillet {

// A bound on the size of the products of an attention node's queries and keys, for any finite
// input. There is one if both are projections of a norm's output.
std::optional<double> BoundScores(const Node& attention);

}  // namespace rillet
