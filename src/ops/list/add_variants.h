#pragma once

#include "graph/kernel.h"

namespace rillet {

// AddN for lists and optionals, which gradients of loops and branches add up item by item.
Kernel PrepareAddVariants(PrepareContext& c);

}  // namespace rillet
