// The include guards in this folder are part of the interface: some clients test them.
#ifndef TENSORFLOW_C_C_API_MACROS_H_
#define TENSORFLOW_C_C_API_MACROS_H_

#ifdef __cplusplus
#define TF_CAPI_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define TF_CAPI_EXPORT __attribute__((visibility("default")))
#endif

#endif
