// Which resources may hold which. Handles count references, so a ring of them would never be freed,
// and a long chain of variables would be freed by recursion.
#pragma once

#include "tensor/list.h"

namespace rillet {

// For the value of a variable or a table: it may reach no resource, not even through lists.
void RequireNoResources(const Tensor& value);

// For an item of a stack or a tensor array: it may reach only those that were made after `holder`,
// as an inner loop's are, and variables and tables.
void RequireNewerResources(const Tensor& value, const Container& holder);

}  // namespace rillet
