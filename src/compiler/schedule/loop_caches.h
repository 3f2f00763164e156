#pragma once

#include "graph/graph.h"

namespace rillet {

// A decoding loop changes one position of its key-value cache in each pass, but is written to
// slice, join and stack all of it. This leaves only the writes, which work in place. Shapes must be
// fixed, and later passes must keep the order of the bodies' nodes.
void UpdateCachesInPlace(Graph& graph);

}  // namespace rillet
