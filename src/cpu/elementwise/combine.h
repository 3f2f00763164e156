// Updating a run of numbers in place, for every numeric dtype.
#pragma once

#include <cstdint>

#include "rillet/dtype.h"

namespace rillet::cpu {

enum class Combine { kAssign, kAdd, kSub, kMul, kDiv, kMin, kMax };

// to[i] = to[i] OP from[i]. An integer division by zero throws Error.
using Combiner = void (*)(void* to, const void* from, int64_t count);

// An error if the dtype lacks the operation. kAssign is no arithmetic, and has no combiner.
Combiner FindCombiner(Combine how, DType dtype);

}  // namespace rillet::cpu
