#pragma once

#include "graph/graph.h"
#include "graph/kernel.h"

namespace rillet {

// INTERNAL unless every node comes after what it uses, has inputs of the dtypes that its op takes,
// and has facts that its Prepare does not contradict. Regions are not looked into.
void Verify(const Graph& graph, const ModelContext& model);

}  // namespace rillet
