#pragma once

#include "graph/graph.h"

namespace rillet {

// Sorts a linked graph, with each v1 frame made into a node that holds a region.
Graph NestFrames(Graph linked, bool promote_loops);

}  // namespace rillet
