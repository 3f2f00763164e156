#pragma once

#include "graph/graph.h"

namespace rillet {

// Where a loop treats the rows of a batch apart, as a recurrent layer does, gives each thread a
// loop of its own over some of them. The threads then meet once, and not at every step of every
// pass. It is for the CPU, and comes after the passes of loop_lists.h.
void SplitLoopsByBatch(Graph& graph, int threads);

}  // namespace rillet
