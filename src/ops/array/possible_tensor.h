// Prepare runs before its tensors are made, so it may see a dtype or a size that no tensor can
// have.
#pragma once

#include "base/error.h"
#include "tensor/elements.h"

namespace rillet {

// The size of one element, which is never 0.
inline int64_t SupportedSize(DType dtype) {
  Require(DTypeSize(dtype) > 0, "dtype number ", static_cast<int>(dtype), " is not supported");
  return static_cast<int64_t>(DTypeSize(dtype));
}

// Call it before dividing by a number of bytes, or doing work in proportion to a shape.
inline void RequirePossibleTensor(DType dtype, const Shape& shape) {
  if (shape.elements() > kMaxTensorBytes / SupportedSize(dtype)) {
    Fail(Code::kResourceExhausted, "a ", dtype, " tensor of shape ", shape,
         " is above the limit of ", kMaxTensorBytes, " bytes");
  }
}

}  // namespace rillet
