#include "cpu/elementwise/transcendental.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/transcendental.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// After foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
// In float32, a large angle's remainder and a large power's logarithm would lose digits.
using Doubles = hn::ScalableTag<double>;
using Floats = hn::Rebind<float, Doubles>;

void Wave(bool sine, const float* x, float* y, size_t n) {
  constexpr double kLargestAngle = 39000;
  const Doubles d;
  const Floats f;
  for (size_t i = 0; i < n; i += hn::Lanes(d)) {
    const size_t count = std::min(hn::Lanes(d), n - i);
    const auto angle = hn::PromoteTo(d, hn::LoadN(f, x + i, count));
    if (hn::AllTrue(d, hn::Le(hn::Abs(angle), hn::Set(d, kLargestAngle)))) {
      // Highway's sine loses the sign of a zero.
      const auto wave = sine ? hn::IfThenElse(hn::Eq(angle, hn::Zero(d)), angle, hn::Sin(d, angle))
                             : hn::Cos(d, angle);
      hn::StoreN(hn::DemoteTo(f, wave), f, y + i, count);
    } else {
      for (size_t j = i; j < i + count; ++j) y[j] = sine ? std::sin(x[j]) : std::cos(x[j]);
    }
  }
}

void Power(const float* base, bool scalar_base, const float* exponent, bool scalar_exponent,
           float* y, size_t n) {
  constexpr double kLargestLogarithm = 87;
  const Doubles d;
  const Floats f;
  const float first_base = *base;
  const float first_exponent = *exponent;
  const auto one = hn::Set(f, 1);
  for (size_t i = 0; i < n; i += hn::Lanes(d)) {
    const size_t count = std::min(hn::Lanes(d), n - i);
    const auto a = hn::PromoteTo(
        d, scalar_base ? hn::Set(f, first_base) : hn::LoadNOr(one, f, base + i, count));
    const auto b = hn::PromoteTo(
        d, scalar_exponent ? hn::Set(f, first_exponent) : hn::LoadNOr(one, f, exponent + i, count));
    const auto logarithm = hn::Mul(b, hn::Log(d, a));
    const auto ordinary = hn::And(hn::And(hn::Gt(a, hn::Zero(d)), hn::IsFinite(a)),
                                  hn::Le(hn::Abs(logarithm), hn::Set(d, kLargestLogarithm)));
    const auto vanishes =
        hn::And(hn::AndNot(hn::IsNegative(a), hn::Eq(a, hn::Zero(d))), hn::Gt(b, hn::Zero(d)));
    if (hn::AllTrue(d, hn::Or(ordinary, vanishes))) {
      const auto power = hn::IfThenElseZero(ordinary, hn::Exp(d, logarithm));
      hn::StoreN(hn::DemoteTo(f, power), f, y + i, count);
      continue;
    }
    for (size_t j = i; j < i + count; ++j) {
      y[j] = std::pow(scalar_base ? first_base : base[j],
                      scalar_exponent ? first_exponent : exponent[j]);
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(Wave);
HWY_EXPORT(Power);

void Sin(const float* x, float* y, size_t n) { HWY_DYNAMIC_DISPATCH(Wave)(true, x, y, n); }

void Cos(const float* x, float* y, size_t n) { HWY_DYNAMIC_DISPATCH(Wave)(false, x, y, n); }

void Pow(const float* base, bool scalar_base, const float* exponent, bool scalar_exponent, float* y,
         size_t n) {
  if (n > 0) HWY_DYNAMIC_DISPATCH(Power)(base, scalar_base, exponent, scalar_exponent, y, n);
}

}  // namespace rillet::cpu
#endif
