// The elements of string tensors.
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#define TENSORFLOW_C_TF_TSTRING_H_

#include <stddef.h>

#include "tensorflow/c/c_api_macros.h"
#include "tensorflow/c/tf_tensor.h"

typedef enum TF_TString_Type {
  TF_TSTR_SMALL = 0,
  TF_TSTR_LARGE = 1,
  TF_TSTR_OFFSET = 2,
  TF_TSTR_VIEW = 3
} TF_TString_Type;

// All zeros is the empty string.
typedef struct TF_TString {
  size_t words[3];
} TF_TString;

TF_CAPI_EXPORT void TF_StringInit(TF_TString* string);
// Leaves the string empty.
TF_CAPI_EXPORT void TF_StringDealloc(TF_TString* string);
// Both replace an initialised string. A view's bytes stay the caller's, and must outlive it.
TF_CAPI_EXPORT void TF_StringCopy(TF_TString* string, const char* bytes, size_t size);
TF_CAPI_EXPORT void TF_StringAssignView(TF_TString* string, const char* bytes, size_t size);

TF_CAPI_EXPORT const char* TF_StringGetDataPointer(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetSize(const TF_TString* string);
TF_CAPI_EXPORT size_t TF_StringGetCapacity(const TF_TString* string);
TF_CAPI_EXPORT TF_TString_Type TF_StringGetType(const TF_TString* string);

// The same functions under their other names.
#define TF_TString_Init TF_StringInit
#define TF_TString_Dealloc TF_StringDealloc
#define TF_TString_Copy TF_StringCopy
#define TF_TString_AssignView TF_StringAssignView
#define TF_TString_GetDataPointer TF_StringGetDataPointer
#define TF_TString_GetSize TF_StringGetSize
#define TF_TString_GetCapacity TF_StringGetCapacity
#define TF_TString_GetType TF_StringGetType

#endif
