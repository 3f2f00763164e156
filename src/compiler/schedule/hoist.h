#pragma once

#include "graph/graph.h"

namespace rillet {

// Where a loop's body multiplies one step of a fixed sequence by constant weights, as a recurrent
// layer does with its input, all steps are multiplied at once before the loop. The weights are
// then read once, and not in every pass. It comes after ReadListsInPlace().
void HoistProducts(Graph& graph);

}  // namespace rillet
