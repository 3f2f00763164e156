#include "cpu/reduce.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce.cc"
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
using enum Reduction;

// The most values that one accumulator takes in turn; longer runs are halved.
constexpr size_t kLeaf = 64;
constexpr size_t kMaxColumns = 512;

template <Reduction kOp>
HWY_INLINE V Identity() {
  const D d;
  if constexpr (kOp == kMaximum) return hn::Neg(hn::Inf(d));
  if constexpr (kOp == kMinimum) return hn::Inf(d);
  return hn::Set(d, kOp == kProduct ? 1 : 0);
}

// Joins two partial results.
template <Reduction kOp>
HWY_INLINE V Merge(V a, V b) {
  if constexpr (kOp == kMaximum) return math::Maximum(a, b);
  if constexpr (kOp == kMinimum) return math::Minimum(a, b);
  return kOp == kProduct ? hn::Mul(a, b) : hn::Add(a, b);
}

template <Reduction kOp>
HWY_INLINE V Absorb(V partial, V x) {
  return kOp == kSumOfSquares ? hn::MulAdd(x, x, partial) : Merge<kOp>(partial, x);
}

template <Reduction kOp>
HWY_INLINE float MergeLanes(V v) {
  const D d;
  if constexpr (kOp == kProduct) {
    HWY_ALIGN float lanes[hn::MaxLanes(d)];
    hn::Store(v, d, lanes);
    float product = 1;
    for (size_t lane = 0; lane < hn::Lanes(d); ++lane) product *= lanes[lane];
    return product;
  } else if constexpr (kOp == kMaximum || kOp == kMinimum) {
    if (!hn::AllFalse(d, hn::IsNaN(v))) return hn::GetLane(hn::NaN(d));
    return kOp == kMaximum ? hn::ReduceMax(d, v) : hn::ReduceMin(d, v);
  } else {
    return hn::ReduceSum(d, v);
  }
}

// Four accumulators hide the latency of each step.
template <Reduction kOp>
struct FourPartials {
  HWY_INLINE FourPartials() : a(Identity<kOp>()), b(a), c(a), e(a) {}

  HWY_INLINE void AbsorbFrom(const float* x) {
    const D d;
    a = Absorb<kOp>(a, hn::LoadU(d, x));
    b = Absorb<kOp>(b, hn::LoadU(d, x + hn::Lanes(d)));
    c = Absorb<kOp>(c, hn::LoadU(d, x + 2 * hn::Lanes(d)));
    e = Absorb<kOp>(e, hn::LoadU(d, x + 3 * hn::Lanes(d)));
  }

  V a, b, c, e;
};

template <Reduction kOp>
HWY_INLINE V ShortRow(const float* x, size_t n) {
  const D d;
  const size_t lanes = hn::Lanes(d);
  V partial = Identity<kOp>();
  size_t i = 0;
  if (n >= 4 * lanes) {
    FourPartials<kOp> four;
    for (; i + 4 * lanes <= n; i += 4 * lanes) four.AbsorbFrom(x + i);
    partial = Merge<kOp>(Merge<kOp>(four.a, four.b), Merge<kOp>(four.c, four.e));
  }
  for (; i + lanes <= n; i += lanes) partial = Absorb<kOp>(partial, hn::LoadU(d, x + i));
  if (i < n) partial = Absorb<kOp>(partial, hn::LoadNOr(Identity<kOp>(), d, x + i, n - i));
  return partial;
}

template <Reduction kOp>
void Rows(const float* x, size_t rows, size_t n, float* y) {
  const D d;
  const size_t leaf = kLeaf * 4 * hn::Lanes(d);
  // A very short row takes one lane.
  const hn::RebindToSigned<D> di;
  for (; n <= 4 && rows >= hn::Lanes(d); rows -= hn::Lanes(d)) {
    const auto starts = hn::Mul(hn::Iota(di, 0), hn::Set(di, static_cast<int32_t>(n)));
    V partial = Identity<kOp>();
    for (size_t i = 0; i < n; ++i)
      partial = Absorb<kOp>(partial, hn::GatherIndex(d, x + i, starts));
    hn::StoreU(partial, d, y);
    x += n * hn::Lanes(d);
    y += hn::Lanes(d);
  }
  for (size_t row = 0; row < rows; ++row, x += n) {
    if (n <= leaf) {
      y[row] = MergeLanes<kOp>(ShortRow<kOp>(x, n));
      continue;
    }
    const size_t half = (n / leaf + 1) / 2 * leaf;
    float halves[2];
    Rows<kOp>(x, 1, half, &halves[0]);
    Rows<kOp>(x + half, 1, n - half, &halves[1]);
    y[row] = hn::GetLane(Merge<kOp>(hn::Set(d, halves[0]), hn::Set(d, halves[1])));
  }
}

template <Reduction kOp>
void ShortColumns(const float* x, size_t rows, size_t stride, size_t columns, float* y) {
  const D d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + 4 * lanes <= columns; i += 4 * lanes) {
    FourPartials<kOp> four;
    for (size_t row = 0; row < rows; ++row) four.AbsorbFrom(x + row * stride + i);
    hn::StoreU(four.a, d, y + i);
    hn::StoreU(four.b, d, y + i + lanes);
    hn::StoreU(four.c, d, y + i + 2 * lanes);
    hn::StoreU(four.e, d, y + i + 3 * lanes);
  }
  for (; i < columns; i += lanes) {
    const size_t count = std::min(lanes, columns - i);
    V partial = Identity<kOp>();
    for (size_t row = 0; row < rows; ++row) {
      partial = Absorb<kOp>(partial, hn::LoadN(d, x + row * stride + i, count));
    }
    hn::StoreN(partial, d, y + i, count);
  }
}

// For at most kMaxColumns.
template <Reduction kOp>
void Columns(const float* x, size_t rows, size_t stride, size_t columns, float* y) {
  if (rows <= kLeaf) return ShortColumns<kOp>(x, rows, stride, columns, y);
  const D d;
  const size_t half = (rows / kLeaf + 1) / 2 * kLeaf;
  HWY_ALIGN float second[kMaxColumns];
  Columns<kOp>(x, half, stride, columns, y);
  Columns<kOp>(x + half * stride, rows - half, stride, columns, second);
  for (size_t i = 0; i < columns; i += hn::Lanes(d)) {
    const size_t count = std::min(hn::Lanes(d), columns - i);
    hn::StoreN(Merge<kOp>(hn::LoadN(d, y + i, count), hn::LoadN(d, second + i, count)), d, y + i,
               count);
  }
}

void AnyRows(Reduction reduction, const float* x, size_t rows, size_t n, float* y) {
  static constexpr decltype(&Rows<kSum>) kKernels[] = {
      Rows<kSum>, Rows<kSumOfSquares>, Rows<kProduct>, Rows<kMaximum>, Rows<kMinimum>};
  kKernels[static_cast<int>(reduction)](x, rows, n, y);
}

void AnyColumns(Reduction reduction, const float* x, size_t rows, size_t stride, size_t columns,
                float* y) {
  static constexpr decltype(&Columns<kSum>) kKernels[] = {Columns<kSum>, Columns<kSumOfSquares>,
                                                          Columns<kProduct>, Columns<kMaximum>,
                                                          Columns<kMinimum>};
  for (size_t i = 0; i < columns; i += kMaxColumns) {
    kKernels[static_cast<int>(reduction)](x + i, rows, stride, std::min(kMaxColumns, columns - i),
                                          y + i);
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(AnyRows);
HWY_EXPORT(AnyColumns);

void ReduceRows(Reduction reduction, const float* x, size_t rows, size_t n, float* y) {
  HWY_DYNAMIC_DISPATCH(AnyRows)(reduction, x, rows, n, y);
}

void ReduceColumns(Reduction reduction, const float* x, size_t rows, size_t stride, size_t columns,
                   float* y) {
  HWY_DYNAMIC_DISPATCH(AnyColumns)(reduction, x, rows, stride, columns, y);
}

}  // namespace rillet::cpu
#endif
