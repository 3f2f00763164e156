#include "cpu/norm/softmax.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/softmax.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// After foreach_target.h.
#include "cpu/elementwise/vector_math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;

// In every lane. A NaN may be missed here, since it reaches the sum anyway.
HWY_INLINE V RowMaximum(const float* x, size_t n) {
  const D d;
  V maximum = hn::Neg(hn::Inf(d));
  size_t i = 0;
  for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) maximum = hn::Max(maximum, hn::LoadU(d, x + i));
  if (i < n) maximum = hn::Max(maximum, hn::LoadNOr(maximum, d, x + i, n - i));
  return hn::MaxOfLanes(d, maximum);
}

// The sum of e^(x - maximum), in every lane.
template <bool kStores>
HWY_INLINE V SumOfPowers(const float* x, V maximum, float* y, size_t n) {
  const D d;
  const size_t whole = n - n % hn::Lanes(d);
  V total = hn::Zero(d);
  // Summing by blocks keeps the rounding error of a long row small.
  for (size_t i = 0; i < whole;) {
    V sum = hn::Zero(d);
#pragma GCC unroll 4
    for (const size_t end = std::min(whole, i + 64 * hn::Lanes(d)); i < end; i += hn::Lanes(d)) {
      const V power = math::Exp(d, hn::Sub(hn::LoadU(d, x + i), maximum));
      if constexpr (kStores) hn::StoreU(power, d, y + i);
      sum = hn::Add(sum, power);
    }
    total = hn::Add(total, sum);
  }
  if (const size_t rest = n - whole; rest > 0) {
    const V power = math::Exp(d, hn::Sub(math::LoadPart(d, x + whole, rest), maximum));
    if constexpr (kStores) math::StorePart(power, d, y + whole, rest);
    total = hn::Add(total, hn::IfThenElseZero(hn::FirstN(d, rest), power));
  }
  return hn::SumOfLanes(d, total);
}

constexpr size_t kShortRow = 8;

// One row in each lane, since a vector would be mostly idle along a short row.
void SoftmaxAcrossRows(const float* x, float* y, size_t n) {
  const D d;
  const hn::RebindToSigned<D> di;
  const auto starts = hn::Mul(hn::Iota(di, 0), hn::Set(di, static_cast<int32_t>(n)));
  V columns[kShortRow];
  V maximum = hn::Neg(hn::Inf(d));
  for (size_t i = 0; i < n; ++i) {
    columns[i] = hn::GatherIndex(d, x + i, starts);
    maximum = hn::Max(maximum, columns[i]);
  }
  V sum = hn::Zero(d);
  for (size_t i = 0; i < n; ++i) {
    columns[i] = math::Exp(d, hn::Sub(columns[i], maximum));
    sum = hn::Add(sum, columns[i]);
  }
  const V scale = hn::Div(hn::Set(d, 1), sum);
  for (size_t i = 0; i < n; ++i) hn::ScatterIndex(hn::Mul(columns[i], scale), d, y + i, starts);
}

void SoftmaxRows(const float* x, float* y, size_t rows, size_t n) {
  const D d;
  for (; n <= kShortRow && rows >= hn::Lanes(d); rows -= hn::Lanes(d)) {
    SoftmaxAcrossRows(x, y, n);
    x += n * hn::Lanes(d);
    y += n * hn::Lanes(d);
  }
  for (size_t row = 0; row < rows; ++row, x += n, y += n) {
    const V scale = hn::Div(hn::Set(d, 1), SumOfPowers<true>(x, RowMaximum(x, n), y, n));
    size_t i = 0;
    for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
      hn::StoreU(hn::Mul(hn::LoadU(d, y + i), scale), d, y + i);
    }
    if (i < n) math::StorePart(hn::Mul(math::LoadPart(d, y + i, n - i), scale), d, y + i, n - i);
  }
}

void LogSoftmaxRows(const float* x, float* y, size_t rows, size_t n) {
  const D d;
  for (size_t row = 0; row < rows; ++row, x += n, y += n) {
    const V maximum = RowMaximum(x, n);
    const V log_sum = math::Log(d, SumOfPowers<false>(x, maximum, y, n));
    size_t i = 0;
    for (; i + hn::Lanes(d) <= n; i += hn::Lanes(d)) {
      hn::StoreU(hn::Sub(hn::Sub(hn::LoadU(d, x + i), maximum), log_sum), d, y + i);
    }
    if (i == n) continue;
    const V rest = math::LoadPart(d, x + i, n - i);
    math::StorePart(hn::Sub(hn::Sub(rest, maximum), log_sum), d, y + i, n - i);
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(SoftmaxRows);
HWY_EXPORT(LogSoftmaxRows);

void Softmax(const float* x, float* y, size_t rows, size_t n) {
  HWY_DYNAMIC_DISPATCH(SoftmaxRows)(x, y, rows, n);
}

void LogSoftmax(const float* x, float* y, size_t rows, size_t n) {
  HWY_DYNAMIC_DISPATCH(LogSoftmaxRows)(x, y, rows, n);
}

}  // namespace rillet::cpu
#endif
