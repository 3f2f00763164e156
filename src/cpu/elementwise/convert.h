// Vectorised conversions to and from float32, for the dtypes that models cast most.
#pragma once

#include <cstddef>

#include "rillet/dtype.h"

namespace rillet::cpu {

using ConvertKernel = void (*)(const void* from, void* to, size_t n);

// Null for a pair that has none. Narrowing rounds to nearest even.
ConvertKernel GetConvertKernel(DType from, DType to);

}  // namespace rillet::cpu
