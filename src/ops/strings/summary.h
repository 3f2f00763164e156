// Tensors as text.
#pragma once

#include <complex>
#include <cstdint>
#include <string>

#include "rillet/tensor.h"

namespace rillet {

// An element of any floating-point tensor, real or complex.
std::complex<double> InexactAt(const Tensor& tensor, int64_t index);
bool IsInexact(DType dtype);

// As tf.print shows it: `edge` items at each end of each axis, or all of them if it is negative.
std::string Summarize(const Tensor& tensor, int64_t edge);

}  // namespace rillet
