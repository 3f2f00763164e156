// Depthwise convolutions, a strip of one output row at a time. Each input vector is loaded once for
// all the outputs of the strip that it reaches.
#include <algorithm>
#include <vector>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/gemm.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector_math-inl.h"

#ifndef RILLET_DEPTHWISE_ROW
#define RILLET_DEPTHWISE_ROW
namespace rillet::cpu {
namespace {

constexpr int kMaxTaps = 7;

// One output row. Only the filter's rows that meet the image are listed.
struct DepthwiseRow {
  const Convolution& convolution;
  const float* inputs[kMaxTaps];
  int live_rows;
  const float* weights;
  const float* zeros;
  const float* bias;
  const float* residual;
  float* output;
};

using RowKernel = void (*)(const DepthwiseRow&);

}  // namespace
}  // namespace rillet::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <int kTaps, int kStride>
void ConvolveRow(const DepthwiseRow& row) {
  // With its weights and one input, a strip's sums fit in 16 registers.
  constexpr int kStrip = 7;
  constexpr int kSpan = (kStrip - 1) * kStride + kTaps;
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Epilogue& epilogue = row.convolution.epilogue;
  const WindowAxis xs = row.convolution.window.axes[2];
  const int64_t channels = row.convolution.out_channels;
  const Bounds bounds = epilogue.bounds();
  const int live_rows = row.live_rows;

  for (int64_t first = 0; first < xs.output; first += kStrip) {
    const int64_t count = std::min<int64_t>(kStrip, xs.output - first);
    const int64_t left = first * kStride - xs.before;
    const bool interior = left >= 0 && left + kSpan <= xs.input;
    const float* edge[kMaxTaps][kSpan];
    for (int y = 0; !interior && y < live_rows; ++y) {
      for (int x = 0; x < kSpan; ++x) {
        edge[y][x] = left + x >= 0 && left + x < xs.input ? row.inputs[y] + (left + x) * channels
                                                          : row.zeros;
      }
    }
    float* const output = row.output + first * channels;
    const float* const residual =
        row.residual != nullptr ? row.residual + first * channels : nullptr;

    // The last vector overlaps the one before it.
    for (int64_t next = 0; next < channels; next += lanes) {
      const int64_t channel = std::min(next, channels - lanes);
      hn::Vec<decltype(d)> sums[kStrip];
#pragma GCC unroll 8
      for (auto& sum : sums) sum = hn::LoadU(d, row.bias + channel);
      const auto add_row = [&](int y, auto next_input) HWY_ATTR {
        hn::Vec<decltype(d)> weights[kTaps];
#pragma GCC unroll 8
        for (int tap = 0; tap < kTaps; ++tap)
          weights[tap] = hn::LoadU(d, row.weights + (y * kTaps + tap) * channels + channel);
#pragma GCC unroll 24
        for (int x = 0; x < kSpan; ++x) {
          const auto input = hn::LoadU(d, next_input(x));
#pragma GCC unroll 8
          for (int i = 0; i < kStrip; ++i) {
            const int tap = x - i * kStride;
            if (tap >= 0 && tap < kTaps) sums[i] = hn::MulAdd(input, weights[tap], sums[i]);
          }
        }
      };
      if (interior) {
        for (int y = 0; y < live_rows; ++y) {
          const float* start = row.inputs[y] + left * channels + channel;
          add_row(y, [&](int x) { return start + x * channels; });
        }
      } else {
        for (int y = 0; y < live_rows; ++y) add_row(y, [&](int x) { return edge[y][x] + channel; });
      }
#pragma GCC unroll 8
      for (int i = 0; i < kStrip; ++i) {
        if (i >= count) break;
        const int64_t at = i * channels + channel;
        if (residual != nullptr) sums[i] = hn::Add(sums[i], hn::LoadU(d, residual + at));
        hn::StoreU(math::Clamp(d, sums[i], bounds.low, bounds.high), d, output + at);
      }
    }
    if (!bounds.suffice) epilogue.Activate(output, count * channels);
  }
}

RowKernel FindRowKernel(int64_t taps, int64_t stride) {
  if (stride == 1 && taps == 7) return ConvolveRow<7, 1>;
  if (stride > 2 || (taps != 3 && taps != 5)) return nullptr;
  if (taps == 3) return stride == 1 ? ConvolveRow<3, 1> : ConvolveRow<3, 2>;
  return stride == 1 ? ConvolveRow<5, 1> : ConvolveRow<5, 2>;
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(FindRowKernel);

class Depthwise final : public Contraction {
 public:
  Depthwise(const ThreadPool& pool, const Convolution& c, RowKernel kernel)
      : c_(c),
        kernel_(kernel),
        zeros_(c.out_channels),
        // Loads, and not multiplications, bound it.
        workers_(WorthwhileThreads(
            pool, 4.0 * static_cast<double>(c.window.output_pixels() * c.out_channels) *
                      static_cast<double>(c.window.taps()))) {}

  std::string implementation() const override { return "depthwise"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const WindowAxis& ys = c_.window.axes[1];
    const WindowAxis& xs = c_.window.axes[2];
    const int64_t channels = c_.out_channels;
    ShareWork(pool, workers_, c_.window.batch * ys.output, [&](int64_t index, int) {
      const int64_t top = index % ys.output * ys.stride - ys.before;
      const int64_t first_tap = std::clamp<int64_t>(-top, 0, ys.taps);
      const int64_t at = index * xs.output * channels;
      DepthwiseRow row = {
          .convolution = c_,
          .weights = static_cast<const float*>(operands.weights) + first_tap * xs.taps * channels,
          .zeros = zeros_.data(),
          .bias = c_.epilogue.bias ? operands.bias : zeros_.data(),
          .residual = c_.epilogue.residual ? operands.residual + at : nullptr,
          .output = static_cast<float*>(operands.output) + at};
      for (int64_t y = top + first_tap; y < std::min(top + ys.taps, ys.input); ++y) {
        row.inputs[row.live_rows++] = static_cast<const float*>(operands.input) +
                                      (index / ys.output * ys.input + y) * xs.input * channels;
      }
      kernel_(row);
    });
  }

 private:
  const Convolution c_;
  const RowKernel kernel_;
  const std::vector<float> zeros_;
  const int workers_;
};

}  // namespace

std::unique_ptr<Contraction> DepthwiseConvolution(const ThreadPool& pool, const Convolution& c) {
  const WindowAxis& ys = c.window.axes[1];
  const WindowAxis& xs = c.window.axes[2];
  if (!IsPlanarInference(c) || c.groups != c.in_channels || c.groups != c.out_channels ||
      c.groups < VectorLanes() || ys.taps > kMaxTaps || ys.dilation != 1 || xs.dilation != 1) {
    return nullptr;
  }
  const RowKernel kernel = HWY_DYNAMIC_DISPATCH(FindRowKernel)(xs.taps, xs.stride);
  return kernel != nullptr ? std::make_unique<Depthwise>(pool, c, kernel) : nullptr;
}

}  // namespace rillet::cpu
#endif
