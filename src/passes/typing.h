#pragma once

#include "graph/graph.h"

namespace rillet {

// Checks every edge of a linked graph against the op table, and leaves only what kernels see:
// refs become variables' handles, read where they are used, and nodes with the kWidensHalf trait
// get casts to and from float32.
void ResolveTypes(Graph& linked);

}  // namespace rillet
