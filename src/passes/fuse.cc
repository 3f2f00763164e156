#include "passes/fuse.h"

namespace rillet {

void Fuse(Graph& graph) { graph.Prune(); }

}  // namespace rillet
