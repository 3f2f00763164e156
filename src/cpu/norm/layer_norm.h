#pragma once

#include <cstdint>

namespace rillet::cpu {

// y = (x - mean) / sqrt(variance + epsilon) * gamma + beta along each dense row. y may be x.
void LayerNorm(const float* x, int64_t rows, int64_t columns, const float* gamma, const float* beta,
               float epsilon, float* y);

}  // namespace rillet::cpu
