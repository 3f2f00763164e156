#include "c_api/buffer.h"

#include <memory>

#include "c_api/status.h"

namespace rillet::c_api {

std::string_view Bytes(const void* data, size_t length) {
  Require(data != nullptr || length == 0, "the data of a buffer of ", length, " bytes is NULL");
  return {static_cast<const char*>(data), length};
}

void Fill(TF_Buffer& buffer, std::string_view bytes) {
  char* copy = new char[bytes.size()];
  bytes.copy(copy, bytes.size());
  buffer = {copy, bytes.size(), [](void* data, size_t) { delete[] static_cast<char*>(data); }};
}

}  // namespace rillet::c_api

using namespace rillet::c_api;

TF_Buffer* TF_NewBuffer() { return New<TF_Buffer>(); }

TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length) {
  return Report(nullptr, [&] {
    auto buffer = std::make_unique<TF_Buffer>();
    Fill(*buffer, Bytes(bytes, length));
    return buffer.release();
  });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return buffer == nullptr ? TF_Buffer() : *buffer; }
