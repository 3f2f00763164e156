#pragma once

#include <optional>
#include <string>

#include "rillet/tensor.h"

namespace rillet {

// Floats pass when the difference is at most atol + rtol * |expected|. What is not set takes the
// dtype's default, which docs/testing.md lists.
struct Tolerance {
  std::optional<double> rtol;
  std::optional<double> atol;
};

// Empty if the tensors agree, and otherwise their first differences. NaN equals NaN, and all but
// floats must be exact.
std::string Differences(const Tensor& actual, const Tensor& expected, const Tolerance& = {});

// The dtype, the shape and the first elements.
std::string Summary(const Tensor& tensor);

}  // namespace rillet
