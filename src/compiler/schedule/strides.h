#pragma once

#include "graph/graph.h"

namespace rillet {

// A 1x1 convolution with a stride reads only some pixels. Where nothing reads the others, the
// stride moves into the fused convolutions before it, which then do not compute them.
void SinkStrides(Graph& graph);

}  // namespace rillet
