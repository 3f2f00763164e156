#pragma once

#include <string_view>

#include "tensorflow/c/tf_buffer.h"

namespace rillet::c_api {

// Null is an error, unless `length` is 0.
std::string_view Bytes(const void* data, size_t length);
// Gives the buffer a copy of its own.
void Fill(TF_Buffer& buffer, std::string_view bytes);

}  // namespace rillet::c_api
