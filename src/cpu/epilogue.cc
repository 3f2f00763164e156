#include "cpu/epilogue.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/epilogue.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

void ActivateRuns(const BoundEpilogue& epilogue, float* values, int64_t count, int64_t runs,
                  int64_t stride) {
  using std::numbers::inv_sqrtpi_v, std::numbers::log2e_v, std::numbers::sqrt2_v;
  const Floats d;
  const auto map = [&](auto function) HWY_ATTR {
    // Three vectors at a time hide the latency of a long formula.
    const auto map_three = [&](float* x, int64_t apart, int64_t whole) HWY_ATTR {
      for (const float* end = x + whole; x != end; x += kLanes) {
        const V a = hn::LoadU(d, x), b = hn::LoadU(d, x + apart), c = hn::LoadU(d, x + 2 * apart);
        const V results[] = {function(a), function(b), function(c)};
#pragma GCC unroll 3
        for (int i = 0; i < 3; ++i) hn::StoreU(results[i], d, x + i * apart);
      }
    };
    const auto map_rest = [&](float* x, int64_t done) HWY_ATTR {
      for (int64_t i = done; i < count; i += kLanes) {
        const int64_t live = std::min(kLanes, count - i);
        math::StorePart(function(math::LoadPart(d, x + i, live)), d, x + i, live);
      }
    };
    for (int64_t run = 0; run < runs;) {
      const bool across = run + 3 <= runs;
      const int64_t whole = count / (across ? kLanes : 3 * kLanes) * kLanes;
      map_three(values + run * stride, across ? stride : whole, whole);
      for (const int64_t end = run + (across ? 3 : 1); run < end; ++run)
        map_rest(values + run * stride, across ? whole : 3 * whole);
    }
  };
  // x / (1 + 2^power)
  const auto damped = [&](V x, V power) HWY_ATTR {
    return hn::Div(x, hn::Add(hn::Set(d, 1), math::Exp2(d, power)));
  };
  const V minus_log2e = hn::Set(d, -log2e_v<float>);
  switch (epilogue.activation) {
    case Activation::kNone:
    case Activation::kRelu:
    case Activation::kRelu6:
      return;
    case Activation::kLeakyRelu:
      return map([&, slope = epilogue.alpha](V x)
                     HWY_ATTR { return math::LeakyRelu(d, x, hn::Set(d, slope)); });
    case Activation::kElu:
      return map([&](V x) HWY_ATTR { return math::Elu(d, x); });
    case Activation::kSigmoid:
      return map([&](V x) HWY_ATTR { return math::Sigmoid(d, x); });
    case Activation::kTanh:
      return map([&](V x) HWY_ATTR { return math::Tanh(d, x); });
    case Activation::kSwish:
      return map([&](V x) HWY_ATTR { return damped(x, hn::Mul(x, minus_log2e)); });
    case Activation::kHardSwish:
      return map([&](V x) HWY_ATTR {
        return hn::Mul(x, hn::Mul(math::Relu6(d, hn::Add(x, hn::Set(d, 3))), hn::Set(d, 1.0F / 6)));
      });
    case Activation::kGeluErf:
      return map([&](V x) HWY_ATTR {
        const V one_half = hn::Set(d, 0.5F);
        return hn::Mul(x, hn::MulAdd(math::Erf(d, hn::Mul(x, hn::Set(d, 1 / sqrt2_v<float>))),
                                     one_half, one_half));
      });
    case Activation::kGeluTanh:
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      return map([&](V x) HWY_ATTR {
        constexpr float kSlope = -2 * sqrt2_v<float> * inv_sqrtpi_v<float> * log2e_v<float>;
        // Where the tanh has reached -1.
        constexpr float kSaturated = 2 * 9 * log2e_v<float>;
        const V power = hn::Mul(x, math::Polynomial(d, hn::Mul(x, x), kSlope, 0.044715F * kSlope));
        return damped(x, hn::IfThenElse(hn::Ge(power, hn::Set(d, kSaturated)), hn::Inf(d), power));
      });
  }
}

template <int kVectors, bool kWhole>
HWY_INLINE void FinishVectors(const BoundEpilogue& epilogue, float* sums, int64_t at,
                              int64_t column, int64_t live = kLanes) {
  SumTile<1, kVectors> tile;
  tile.ForEach([&](V& sum, int, int v) RILLET_INLINED {
    sum =
        kWhole ? hn::LoadU(Floats(), sums + at + v * kLanes) : hn::LoadN(Floats(), sums + at, live);
  });
  tile.template Finish<kWhole>(epilogue, sums, {at, column, 0, live});
}

// The last row may be cut short by `count`.
void FinishRows(BoundEpilogue epilogue, float* sums, int64_t count, int64_t columns) {
  for (int64_t start = 0; start < count; start += columns) {
    const int64_t end = std::min(columns, count - start);
    int64_t i = 0;
    for (; i + 4 * kLanes <= end; i += 4 * kLanes)
      FinishVectors<4, true>(epilogue, sums, start + i, i);
    for (; i + kLanes <= end; i += kLanes) FinishVectors<1, true>(epilogue, sums, start + i, i);
    if (i < end) FinishVectors<1, false>(epilogue, sums, start + i, i, end - i);
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(ActivateRuns);
HWY_EXPORT(FinishRows);

constexpr std::array<std::string_view, 11> kNames = {"",          "Relu",    "Relu6",   "LeakyRelu",
                                                     "Elu",       "Sigmoid", "Tanh",    "Swish",
                                                     "HardSwish", "GeluErf", "GeluTanh"};

}  // namespace

std::string_view ActivationName(Activation activation) {
  return kNames[static_cast<int>(activation)];
}

std::optional<Activation> ActivationFromName(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Activation>(found - kNames.begin());
}

void BoundEpilogue::ActivateStored(float* values, int64_t count, int64_t runs,
                                   int64_t stride) const {
  if (activation == Activation::kNone || clamps()) return;
  if (count == stride) count *= std::exchange(runs, 1);
  HWY_DYNAMIC_DISPATCH(ActivateRuns)(*this, values, count, runs, stride);
}

void BoundEpilogue::Apply(float* sums, int64_t rows, int64_t columns) const {
  constexpr int64_t kNarrow = 32, kJoinedRows = 16, kCachedFloats = 4096;
  const int64_t count = rows * columns;
  const bool has_columns = scale != nullptr || bias != nullptr;
  if (!has_columns && residual == nullptr && !clamps()) return ActivateStored(sums, count);
  if (count == 0) return;
  BoundEpilogue joined = *this;
  float scales[kNarrow * kJoinedRows], biases[kNarrow * kJoinedRows];
  if (!has_columns) {
    columns = kCachedFloats;
  } else if (columns < kNarrow && rows > kJoinedRows) {
    // Short rows would leave vectors part empty, so several are taken as one.
    const auto repeat = [&](const float* terms, float* room) -> const float* {
      if (terms == nullptr) return nullptr;
      for (int64_t i = 0; i < columns * kJoinedRows; ++i)
        room[i] = i < columns ? terms[i] : room[i - columns];
      return room;
    };
    joined.scale = repeat(scale, scales);
    joined.bias = repeat(bias, biases);
    columns *= kJoinedRows;
  }
  const int64_t stretch = std::max<int64_t>(kCachedFloats / columns, 1) * columns;
  for (int64_t at = 0; at < count; at += stretch) {
    const int64_t length = std::min(stretch, count - at);
    HWY_DYNAMIC_DISPATCH(FinishRows)(joined.At(at), sums + at, length, columns);
    ActivateStored(sums + at, length);
  }
}

void BoundEpilogue::Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns) const {
  if (scale == nullptr && bias == nullptr && residual == nullptr && activation == Activation::kNone)
    return;
  pool.ParallelFor(rows, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    At(begin * columns).Apply(sums + begin * columns, end - begin, columns);
  });
}

}  // namespace rillet::cpu
#endif
