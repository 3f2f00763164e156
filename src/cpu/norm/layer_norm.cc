#include "cpu/norm/layer_norm.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/layer_norm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The mean of term(x). Summing by blocks keeps the rounding error of a long row small.
template <class Term>
HWY_INLINE float MeanOf(const float* x, int64_t count, Term term) {
  const Floats d;
  V total = hn::Zero(d);
  int64_t i = 0;
  while (i + 2 * kLanes <= count) {
    V even = hn::Zero(d), odd = hn::Zero(d);
    for (const int64_t end = std::min(count, i + 128 * kLanes); i + 2 * kLanes <= end;
         i += 2 * kLanes) {
      even = hn::Add(even, term(hn::LoadU(d, x + i)));
      odd = hn::Add(odd, term(hn::LoadU(d, x + i + kLanes)));
    }
    total = hn::Add(total, hn::Add(even, odd));
  }
  for (; i < count; i += kLanes) {
    total = hn::Add(
        total, hn::IfThenElseZero(hn::FirstN(d, count - i), term(hn::LoadN(d, x + i, count - i))));
  }
  return hn::ReduceSum(d, total) / static_cast<float>(count);
}

void NormalizeRows(const float* x, int64_t rows, int64_t columns, const float* gamma,
                   const float* beta, float epsilon, float* y, bool centered) {
  // Each pass covers a few rows, so that one row's reduction overlaps the next one's work.
  constexpr int64_t kGroup = 4;
  const Floats d;
  for (int64_t first = 0; first < rows; first += kGroup) {
    const int64_t count = std::min(kGroup, rows - first);
    float means[kGroup] = {}, factors[kGroup];
    for (int64_t r = 0; centered && r < count; ++r) {
      // Summing distances from one element keeps a large mean from rounding the sum.
      const float pivot = x[r * columns];
      means[r] = pivot + MeanOf(x + r * columns, columns,
                                [&](V v) HWY_ATTR { return hn::Sub(v, hn::Set(d, pivot)); });
    }
    for (int64_t r = 0; r < count; ++r) {
      const float variance = MeanOf(x + r * columns, columns, [&](V v) HWY_ATTR {
        const V centred = hn::Sub(v, hn::Set(d, means[r]));
        return hn::Mul(centred, centred);
      });
      factors[r] = 1 / std::sqrt(variance + epsilon);
    }
    for (int64_t r = 0; r < count; ++r, x += columns, y += columns) {
      const V mean = hn::Set(d, means[r]), factor = hn::Set(d, factors[r]);
      const auto normalized = [&](auto load) HWY_ATTR {
        const V scaled = hn::Mul(hn::Mul(hn::Sub(load(x), mean), factor), load(gamma));
        return beta != nullptr ? hn::Add(scaled, load(beta)) : scaled;
      };
      int64_t i = 0;
      for (; i + kLanes <= columns; i += kLanes) {
        hn::StoreU(normalized([&](const float* from) HWY_ATTR { return hn::LoadU(d, from + i); }),
                   d, y + i);
      }
      if (i == columns) continue;
      hn::StoreN(normalized([&](const float* from)
                                HWY_ATTR { return hn::LoadN(d, from + i, columns - i); }),
                 d, y + i, columns - i);
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(NormalizeRows);

void LayerNorm(const float* x, int64_t rows, int64_t columns, const float* gamma, const float* beta,
               float epsilon, float* y, bool centered) {
  HWY_DYNAMIC_DISPATCH(NormalizeRows)(x, rows, columns, gamma, beta, epsilon, y, centered);
}

}  // namespace rillet::cpu
#endif
