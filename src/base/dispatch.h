// From a run-time DType to a C++ type.
#pragma once

#include <complex>
#include <cstdint>
#include <utility>

#include "rillet/dtype.h"

namespace rillet {

using Float16 = _Float16;
using BFloat16 = __bf16;
using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;

template <>
inline constexpr DType kDTypeOf<Float16> = DType::kFloat16;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::kBFloat16;
template <>
inline constexpr DType kDTypeOf<Complex64> = DType::kComplex64;
template <>
inline constexpr DType kDTypeOf<Complex128> = DType::kComplex128;

template <class T>
inline constexpr bool kIsComplex = std::is_same_v<T, Complex64> || std::is_same_v<T, Complex128>;

template <class... Ts>
struct Types {
  template <class... More>
  using With = Types<Ts..., More...>;
};

// The 16-bit floats are in no list: ops compute them in float32 (see kWidensHalf).
using FloatTypes = Types<float, double>;
using ComplexTypes = Types<Complex64, Complex128>;
using IndexTypes = Types<int32_t, int64_t>;
using IntTypes = IndexTypes::With<int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t>;
using RealTypes = IntTypes::With<float, double>;
using NumberTypes = RealTypes::With<Complex64, Complex128>;
using InexactTypes = FloatTypes::With<Complex64, Complex128>;

[[noreturn]] void FailUnsupportedDType(DType dtype);

namespace internal {
template <class T, class... Rest, class Action>
auto Dispatch(Types<T, Rest...>, DType dtype, Action& action) {
  if (dtype == kDTypeOf<T>) return action.template operator()<T>();
  if constexpr (sizeof...(Rest) > 0) {
    return Dispatch(Types<Rest...>{}, dtype, action);
  } else {
    FailUnsupportedDType(dtype);
  }
}
}  // namespace internal

// Calls `action`, a lambda of the form []<class T>() { ... }, with the type in List that `dtype`
// names. Any other dtype is an error.
template <class List, class Action>
auto Dispatch(DType dtype, Action&& action) {
  return internal::Dispatch(List{}, dtype, action);
}

}  // namespace rillet
