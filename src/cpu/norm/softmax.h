#pragma once

#include <cstddef>

namespace rillet::cpu {

// Both work on `rows` consecutive rows of `n` floats. `y` may be `x`.
void Softmax(const float* x, float* y, size_t rows, size_t n);
void LogSoftmax(const float* x, float* y, size_t rows, size_t n);

}  // namespace rillet::cpu
