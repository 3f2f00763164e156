// Loads and stores elements of any dtype that elementwise programs take, as float or int64_t.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "gpu/kernels/portable.h"
#include "rillet/dtype.h"

namespace rillet::gpu {

constexpr bool IsConvertible(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kFloat16 || dtype == kBFloat16 || dtype == kBool ||
         dtype == kInt8 || dtype == kUInt8 || dtype == kInt16 || dtype == kUInt16 ||
         dtype == kInt32 || dtype == kUInt32 || dtype == kInt64;
}

template <class To, class From>
RILLET_PORTABLE To SameBits(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

RILLET_PORTABLE float FromFloat16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return static_cast<float>(SameBits<_Float16>(bits));
#endif
}

RILLET_PORTABLE uint16_t ToFloat16(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return SameBits<uint16_t>(static_cast<_Float16>(value));
#endif
}

// Rounds to nearest even.
RILLET_PORTABLE uint16_t ToBFloat16(float value) {
  const auto bits = SameBits<uint32_t>(value);
  if (bits << 1 > 0xff000000U) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// `Int` is int32_t or int64_t. A float out of range gives the lowest number, as it does on x86.
template <class Int>
RILLET_PORTABLE Int Truncate(float value) {
  constexpr auto kLowest = static_cast<Int>(uint64_t{1} << (8 * sizeof(Int) - 1));
  return fabsf(value) < -static_cast<float>(kLowest) ? static_cast<Int>(value) : kLowest;
}

template <class Int>
RILLET_PORTABLE Int Truncate(int64_t value) {
  return static_cast<Int>(value);
}

// For 8 and 16 bits. A float is clamped to the range, and an integer wraps.
template <class Int>
RILLET_PORTABLE Int Narrow(float value) {
  constexpr int32_t kHighest = (1 << (8 * sizeof(Int) - (std::is_signed_v<Int> ? 1 : 0))) - 1;
  constexpr int32_t kLowest = std::is_signed_v<Int> ? -kHighest - 1 : 0;
  const auto whole = Truncate<int32_t>(value);
  if (whole < kLowest) return static_cast<Int>(kLowest);
  return static_cast<Int>(whole > kHighest ? kHighest : whole);
}

template <class Int>
RILLET_PORTABLE Int Narrow(int64_t value) {
  return static_cast<Int>(value);
}

RILLET_PORTABLE int64_t LoadInteger(DType dtype, const void* data, int64_t at) {
  switch (dtype) {
    case DType::kInt64:
      return static_cast<const int64_t*>(data)[at];
    case DType::kInt32:
      return static_cast<const int32_t*>(data)[at];
    case DType::kUInt32:
      return static_cast<const uint32_t*>(data)[at];
    case DType::kInt16:
      return static_cast<const int16_t*>(data)[at];
    case DType::kUInt16:
      return static_cast<const uint16_t*>(data)[at];
    case DType::kInt8:
      return static_cast<const int8_t*>(data)[at];  // NOLINT(bugprone-signed-char-misuse)
    default:
      return static_cast<const uint8_t*>(data)[at];
  }
}

template <class T>
RILLET_PORTABLE T Load(DType dtype, const void* data, int64_t at) {
  float value = 0;
  if (dtype == DType::kFloat32) {
    value = static_cast<const float*>(data)[at];
  } else if (dtype == DType::kFloat16) {
    value = FromFloat16(static_cast<const uint16_t*>(data)[at]);
  } else if (dtype == DType::kBFloat16) {
    value = SameBits<float>(uint32_t{static_cast<const uint16_t*>(data)[at]} << 16);
  } else {
    return static_cast<T>(LoadInteger(dtype, data, at));
  }
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    return Truncate<int64_t>(value);
  }
}

template <class T>
RILLET_PORTABLE void Store(DType dtype, void* data, int64_t at, T value) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(data)[at] = static_cast<float>(value);
  } else if (dtype == DType::kFloat16) {
    static_cast<uint16_t*>(data)[at] = ToFloat16(static_cast<float>(value));
  } else if (dtype == DType::kBFloat16) {
    static_cast<uint16_t*>(data)[at] = ToBFloat16(static_cast<float>(value));
  } else if (dtype == DType::kBool) {
    static_cast<uint8_t*>(data)[at] = value != 0 ? 1 : 0;
  } else if (dtype == DType::kInt64) {
    static_cast<int64_t*>(data)[at] = Truncate<int64_t>(value);
  } else if (dtype == DType::kUInt32) {
    static_cast<uint32_t*>(data)[at] = static_cast<uint32_t>(Truncate<int64_t>(value));
  } else if (dtype == DType::kInt32) {
    static_cast<int32_t*>(data)[at] = Truncate<int32_t>(value);
  } else if (dtype == DType::kInt16) {
    static_cast<int16_t*>(data)[at] = Narrow<int16_t>(value);
  } else if (dtype == DType::kUInt16) {
    static_cast<uint16_t*>(data)[at] = Narrow<uint16_t>(value);
  } else if (dtype == DType::kInt8) {
    static_cast<int8_t*>(data)[at] = Narrow<int8_t>(value);
  } else {
    static_cast<uint8_t*>(data)[at] = Narrow<uint8_t>(value);
  }
}

}  // namespace rillet::gpu
