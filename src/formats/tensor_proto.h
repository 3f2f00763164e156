// Serialized TensorProto messages.
#pragma once

#include <string>
#include <string_view>

#include "rillet/tensor.h"

namespace rillet {

// Fewer values than elements are expanded. A malformed tensor is INVALID_ARGUMENT.
Tensor ParseTensorProto(std::string_view bytes);

// The same bytes as TensorFlow's SerializeTensor gives.
std::string SerializeTensorProto(const Tensor& tensor);

}  // namespace rillet
