#pragma once

#include "graph/graph.h"

namespace rillet {

// TensorFlow spells a dilated convolution as SpaceToBatchND, a plain one and BatchToSpaceND. This
// makes it one node again, unless the plain one suits Winograd's method, which repays the copies.
void RestoreDilations(Graph& graph);

}  // namespace rillet
