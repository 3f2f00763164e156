
#pragma once

#include "base/error.h"
#include "tensor/elements.h"

namespace rillet {

// Every tensor passes this. Prepare runs before its tensors are made, so it calls this too before
// dividing by a number of bytes, or doing work in proportion to a shape.
inline void RequirePossibleTensor(DType dtype, const Shape& shape) {
  if (shape.elements() > kMaxTensorBytes / static_cast<int64_t>(DTypeSize(dtype))) {
    Fail(Code::kResourceExhausted, "a ", dtype, " tensor of shape ", shape,
         " is above the limit of ", kMaxTensorBytes, " bytes");
  }
}

}  // namespace rillet
