#pragma once

#include "graph/graph.h"

namespace rillet {

// Checks every edge of a linked graph against the op table, and leaves only what kernels see:
// refs become variables' handles, read where they are used, and nodes with the kWidensHalf trait
// get casts to and from float32.
void ResolveTypes(Graph& linked);

// A file may give any number as a dtype, and no op's Prepare expects that.
std::optional<DType> FindUnknownDType(const Node& node);

}  // namespace rillet
