#include "cpu/epilogue.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "cpu/elementwise/vector_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/epilogue.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

void ActivateRuns(const Epilogue& epilogue, float* values, int64_t count, int64_t runs,
                  int64_t stride) {
  using std::numbers::inv_sqrtpi_v, std::numbers::log2e_v, std::numbers::sqrt2_v;
  using V = hn::Vec<hn::ScalableTag<float>>;
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto map = [&](auto function) HWY_ATTR {
    // Three vectors at a time hide the latency of a long formula.
    const auto map_three = [&](float* x, int64_t apart, int64_t whole) HWY_ATTR {
      for (const float* end = x + whole; x != end; x += lanes) {
        const V a = hn::LoadU(d, x), b = hn::LoadU(d, x + apart), c = hn::LoadU(d, x + 2 * apart);
        const V results[] = {function(a), function(b), function(c)};
#pragma GCC unroll 3
        for (int i = 0; i < 3; ++i) hn::StoreU(results[i], d, x + i * apart);
      }
    };
    const auto map_rest = [&](float* x, int64_t done) HWY_ATTR {
      for (int64_t i = done; i < count; i += lanes) {
        const int64_t live = std::min(lanes, count - i);
        math::StorePart(function(math::LoadPart(d, x + i, live)), d, x + i, live);
      }
    };
    for (int64_t run = 0; run < runs;) {
      const bool across = run + 3 <= runs;
      const int64_t whole = count / (across ? lanes : 3 * lanes) * lanes;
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
      return;
    case Activation::kRelu:
      return map([&](V x) HWY_ATTR { return math::Relu(d, x); });
    case Activation::kRelu6:
      return map([&](V x) HWY_ATTR { return math::Relu6(d, x); });
    case Activation::kLeakyRelu:
      return map([&, slope = epilogue.alpha](V x)
                     HWY_ATTR { return math::LeakyRelu(d, x, hn::Set(d, slope)); });
    case Activation::kElu:
      return map([&](V x) HWY_ATTR { return math::Elu(d, x); });
    case Activation::kSigmoid:
      return map([&](V x) HWY_ATTR { return damped(hn::Set(d, 1), hn::Mul(x, minus_log2e)); });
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
        return damped(x,
                      hn::Mul(x, math::Polynomial(d, hn::Mul(x, x), kSlope, 0.044715F * kSlope)));
      });
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(ActivateRuns);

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

void Epilogue::Activate(float* values, int64_t count, int64_t runs, int64_t stride) const {
  HWY_DYNAMIC_DISPATCH(ActivateRuns)(*this, values, count, runs, stride);
}

void BoundEpilogue::ActivateStored(float* values, int64_t count, int64_t runs,
                                   int64_t stride) const {
  if (activation == Activation::kNone || clamps()) return;
  const Epilogue last = {.activation = activation, .alpha = alpha};
  count == stride ? last.Activate(values, count * runs)
                  : last.Activate(values, count, runs, stride);
}

void Epilogue::Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns,
                     const float* biases, const float* residuals) const {
  if (!bias && !residual && activation == Activation::kNone) return;
  const BinaryKernel add = GetBinaryKernel(BinaryOp::kAdd, Operands::kVectorVector);
  pool.ParallelFor(rows, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; bias && row < end; ++row) {
      add(sums + row * columns, biases, sums + row * columns, columns);
    }
    float* block = sums + begin * columns;
    const int64_t count = (end - begin) * columns;
    if (residual) add(block, residuals + begin * columns, block, count);
    Activate(block, count);
  });
}

}  // namespace rillet::cpu
#endif
