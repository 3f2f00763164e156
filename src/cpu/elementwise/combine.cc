#include "cpu/elementwise/combine.h"

#include <algorithm>
#include <functional>
#include <type_traits>

#include "base/dispatch.h"
#include "base/error.h"

namespace rillet::cpu {
namespace {

template <class T, class Operation>
void Apply(void* to, const void* from, int64_t count) {
  auto* target = static_cast<T*>(to);
  const auto* source = static_cast<const T*>(from);
  for (int64_t i = 0; i < count; ++i) target[i] = static_cast<T>(Operation()(target[i], source[i]));
}

struct Divide {
  template <class T>
  T operator()(T a, T b) const {
    if constexpr (std::is_integral_v<T>) {
      Require(b != 0, "updates must not hold 0");
      // The lowest number divided by -1 would trap.
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-a);
    }
    return static_cast<T>(a / b);
  }
};

struct Least {
  template <class T>
  T operator()(T a, T b) const {
    return std::min(a, b);
  }
};

struct Greatest {
  template <class T>
  T operator()(T a, T b) const {
    return std::max(a, b);
  }
};

// Signed and unsigned integers add, subtract and multiply alike, so they share those loops.
template <class T>
using Wrapping =
    std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

}  // namespace

Combiner FindCombiner(Combine how, DType dtype) {
  if (dtype == DType::kBool) {
    if (how == Combine::kAdd || how == Combine::kMax) return Apply<uint8_t, Greatest>;
    if (how == Combine::kMin) return Apply<uint8_t, Least>;
    if (how == Combine::kSub) return Apply<uint8_t, std::bit_xor<>>;
  }
  return Dispatch<NumberTypes::With<Float16, BFloat16>>(dtype, [&]<class T>() -> Combiner {
    if (how == Combine::kAdd) return Apply<Wrapping<T>, std::plus<>>;
    if (how == Combine::kSub) return Apply<Wrapping<T>, std::minus<>>;
    if (how == Combine::kMul) return Apply<Wrapping<T>, std::multiplies<>>;
    if (how == Combine::kDiv) return Apply<T, Divide>;
    if constexpr (!kIsComplex<T>) {
      if (how == Combine::kMin) return Apply<T, Least>;
      if (how == Combine::kMax) return Apply<T, Greatest>;
    }
    FailUnsupportedDType(dtype);
  });
}

}  // namespace rillet::cpu
