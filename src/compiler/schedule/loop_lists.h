// Recurrent layers pass their sequences through lists. Plain tensors serve as well, cost no
// allocation for each step, and show later passes what the loop does.
#pragma once

#include "graph/graph.h"

namespace rillet {

// A list that was made from a tensor's rows is read from the tensor.
void ReadListsInPlace(Graph& graph);

// A list that a loop fills, only to be stacked, becomes a tensor whose rows the loop sets.
void StackListsInPlace(Graph& graph);

}  // namespace rillet
