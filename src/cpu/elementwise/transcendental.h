// Float32 functions whose vector code covers ordinary arguments; the C library takes the rest.
// The output may be one of the inputs.
#pragma once

#include <cstddef>

namespace rillet::cpu {

void Sin(const float* x, float* y, size_t n);
void Cos(const float* x, float* y, size_t n);

// A scalar operand points to one element.
void Pow(const float* base, bool scalar_base, const float* exponent, bool scalar_exponent, float* y,
         size_t n);

}  // namespace rillet::cpu
