#pragma once

#include <cstdint>

namespace rillet::cpu {

// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta along each dense row. y may be x.
// Unless `centered`, the mean is taken to be 0, which is RMS norm. beta may be null.
void LayerNorm(const float* x, int64_t rows, int64_t columns, const float* gamma, const float* beta,
               float epsilon, float* y, bool centered);

}  // namespace rillet::cpu
