#pragma once

#include "ops/linalg/batch.h"

namespace rillet {

// Writes the shortest real x that minimises |a x - b|, whatever the rank of a. Singular values that
// are lost in the rounding of `dtype` count as zero.
void SolveBySingularValues(const BatchItem& item, DType dtype);

}  // namespace rillet
