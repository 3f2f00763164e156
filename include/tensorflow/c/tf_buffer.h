// Serialized messages on their way in or out.
#ifndef TENSORFLOW_C_TF_BUFFER_H_
#define TENSORFLOW_C_TF_BUFFER_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"

// Callers may set the fields. TF_DeleteBuffer() calls the deallocator, if there is one.
typedef struct TF_Buffer {
  const void* data;
  size_t length;
  void (*data_deallocator)(void* data, size_t length);
} TF_Buffer;

TF_CAPI_EXPORT TF_Buffer* TF_NewBuffer(void);
// Copies the bytes.
TF_CAPI_EXPORT TF_Buffer* TF_NewBufferFromString(const void* bytes, size_t length);
TF_CAPI_EXPORT void TF_DeleteBuffer(TF_Buffer* buffer);
TF_CAPI_EXPORT TF_Buffer TF_GetBuffer(TF_Buffer* buffer);

#endif
