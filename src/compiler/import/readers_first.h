#pragma once

#include "graph/graph.h"

namespace rillet {

// A write to a list, or to part of a tensor, copies the whole of it unless nothing else is left to
// read it, which makes a loop quadratic. So this puts each such write after the readers of the old
// value, where edges allow. Nodes otherwise keep their order, and regions are left as they are.
Graph PutReadersFirst(Graph graph);

}  // namespace rillet
