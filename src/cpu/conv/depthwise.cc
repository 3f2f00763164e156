// Each input vector is loaded once for all the outputs that it reaches in a strip of one row, or of
// two where there are registers enough. The strip goes down the band for a few channels at a time,
// so that it finds the rows that it shares with the strip above in the first-level cache.
#include "cpu/conv/depthwise.h"

#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/conv/kernels.h"
#include "cpu/gemm/panels.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/epilogue-inl.h"

#ifndef RILLET_DEPTHWISE_BAND
#define RILLET_DEPTHWISE_BAND
namespace rillet::cpu {

struct DepthwiseBands::Band {
  static constexpr int kMaxTaps = 7;

  // Of one output row. Only the filter's rows that meet the image are listed.
  struct Row {
    const float* inputs[kMaxTaps];
    int live;
    // So many of the first inputs are also the last of the row above.
    int shared;
    const float* weights;
  };

  WindowAxis xs;
  int64_t channels;
  BoundEpilogue epilogue;
  float* output;
  int64_t count;
  // Those past `count` have no inputs.
  Row rows[kMaxRows + 1];
};

}  // namespace rillet::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using Band = DepthwiseBands::Band;
// With its weights and one input, a strip's sums fit in 16 registers.
constexpr int kStrip = 7;
constexpr int64_t kChannelGroup = 64;

// The addresses of evenly spaced columns, of which those in the padding are never used. Three share
// one addition, and the compiler cannot park them all on the stack.
class Columns {
 public:
  HWY_INLINE Columns(const float* row, int64_t first, int64_t step)
      : at_(reinterpret_cast<uintptr_t>(row) + first * sizeof(float)),
        step_(step * sizeof(float)) {}

  // `x` counts up from 0.
  HWY_INLINE const float* Next(int x) {
    if (x % 3 == 0) {
      if (x > 0) at_ += 3 * step_;
      asm("" : "+r"(at_), "+r"(step_));
    }
    return reinterpret_cast<const float*>(at_ + x % 3 * step_);
  }

 private:
  uintptr_t at_, step_;
};

// Adds one input row to kRows strips, and moves their weights on to the filter's next row. Bit x of
// `inside` says whether input column x of the span is in the image. If kWhole, all are but the
// usual padding.
template <int kTaps, int kStride, bool kWhole, int kRows>
HWY_INLINE void AddInputRow(Columns inputs, uint32_t inside, int64_t channels,
                            const float** weight_rows, SumTile<kStrip, 1>* strips) {
  constexpr int kSpan = (kStrip - 1) * kStride + kTaps;
  const Floats d;
  V weights[kRows][kTaps];
  Unrolled<kRows * kTaps>([&](int i) RILLET_INLINED {
    weights[i / kTaps][i % kTaps] = hn::LoadU(d, weight_rows[i / kTaps]);
    weight_rows[i / kTaps] += channels;
  });
  Unrolled<kSpan>([&](int x) RILLET_INLINED {
    const float* const from = inputs.Next(x);
    const bool checked = !kWhole || x < kTaps / 2 || x >= kSpan - kTaps / 2;
    if (checked && (inside >> x & 1) == 0) return;
    const V input = hn::LoadU(d, from);
    Unrolled<kRows * kStrip>([&](int i) RILLET_INLINED {
      const int tap = x - i % kStrip * kStride;
      V& sum = strips[i / kStrip].values[i % kStrip][0];
      if (tap >= 0 && tap < kTaps) sum = hn::MulAdd(input, weights[i / kStrip][tap], sum);
    });
  });
}

// The strips from output column `first` on. If kWhole, all their outputs are in the image.
template <int kTaps, int kStride, bool kWhole>
HWY_NOINLINE void ConvolveStrip(const Band& band, int64_t first, uint32_t inside) {
  constexpr int kRows = kRegisters > 16 && kStride == 1 ? 2 : 1;
  const int64_t channels = band.channels;
  const int64_t count = kWhole ? kStrip : std::min<int64_t>(kStrip, band.xs.output - first);
  const int64_t left = (first * kStride - band.xs.before) * channels;
  const BoundEpilogue epilogue = band.epilogue;
  const int64_t group = band.count > 2 ? kChannelGroup : channels;

  for (int64_t begin = 0; begin < channels; begin += group) {
    for (int64_t index = 0; index < band.count; index += kRows) {
      const Band::Row& upper = band.rows[index];
      const Band::Row& lower = band.rows[index + kRows - 1];
      // The last vector overlaps the one before it.
      for (int64_t next = begin; next < std::min(begin + group, channels); next += kLanes) {
        const int64_t channel = std::min(next, channels - kLanes);
        SumTile<kStrip, 1> strips[kRows];
        const float* weights[kRows];
        Unrolled<kRows>([&](int r) RILLET_INLINED {
          strips[r].Clear();
          weights[r] = band.rows[index + r].weights + channel;
        });
        const auto add = [&]<int kFirst, int kCount>(const Band::Row& row, int from, int end)
                             RILLET_INLINED {
                               for (int y = from; y < end; ++y) {
                                 AddInputRow<kTaps, kStride, kWhole, kCount>(
                                     {row.inputs[y], left + channel, channels}, inside, channels,
                                     weights + kFirst, strips + kFirst);
                               }
                             };
        add.template operator()<0, 1>(upper, 0, upper.live - (kRows == 2 ? lower.shared : 0));
        if constexpr (kRows == 2) {
          add.template operator()<0, 2>(lower, 0, lower.shared);
          add.template operator()<1, 1>(lower, lower.shared, lower.live);
        }
        Unrolled<kRows>([&](int r) RILLET_INLINED {
          if (r > 0 && index + r == band.count) return;
          const int64_t at = ((index + r) * band.xs.output + first) * channels + channel;
          strips[r].template Finish<true>(epilogue, band.output,
                                          {at, channel, channels, kLanes, count});
        });
      }
    }
  }
}

template <int kTaps, int kStride>
void ConvolveBand(const Band& band) {
  constexpr int kSpan = (kStrip - 1) * kStride + kTaps;
  const auto first_bits = [](int64_t count) {
    return (1U << std::clamp<int64_t>(count, 0, kSpan)) - 1;
  };
  const uint32_t middle = first_bits(kSpan - kTaps / 2) & ~first_bits(kTaps / 2);
  for (int64_t first = 0; first < band.xs.output; first += kStrip) {
    const int64_t left = first * kStride - band.xs.before;
    const uint32_t inside = first_bits(band.xs.input - left) & ~first_bits(-left);
    if ((inside & middle) == middle && first + kStrip <= band.xs.output) {
      ConvolveStrip<kTaps, kStride, true>(band, first, inside);
    } else {
      ConvolveStrip<kTaps, kStride, false>(band, first, inside);
    }
  }
}

using BandKernel = void (*)(const Band&);

BandKernel FindBandKernel(int64_t taps, int64_t stride) {
  if (stride == 1 && taps == 7) return ConvolveBand<7, 1>;
  if (stride > 2 || (taps != 3 && taps != 5)) return nullptr;
  if (taps == 3) return stride == 1 ? ConvolveBand<3, 1> : ConvolveBand<3, 2>;
  return stride == 1 ? ConvolveBand<5, 1> : ConvolveBand<5, 2>;
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(FindBandKernel);

class Depthwise final : public Contraction {
 public:
  Depthwise(const ThreadPool& pool, const Convolution& c, const DepthwiseBands& bands)
      : c_(c),
        bands_(bands),
        // Loads, and not multiplications, bound it.
        workers_(WorthwhileThreads(
            pool, 4.0 * static_cast<double>(c.window.output_pixels() * c.out_channels) *
                      static_cast<double>(c.window.taps()))) {
    // An input that is not in cache arrives soonest if it is read in order, a strip's rows at a
    // time.
    constexpr int64_t kCachedBytes = 700 << 10;
    const bool cached = c.window.input_pixels() * c.in_channels * 4 <= kCachedBytes * workers_;
    const int64_t rows = c.window.axes[1].output;
    per_image_ =
        cached ? RoundUp(CeilDiv(rows, DepthwiseBands::kMaxRows), workers_) : CeilDiv(rows, 2);
  }

  std::string implementation() const override { return "depthwise"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const WindowAxis& ys = c_.window.axes[1];
    const WindowAxis& xs = c_.window.axes[2];
    ShareWork(pool, workers_, c_.window.batch * per_image_, [&](int64_t item, int) {
      const int64_t image = item / per_image_, band = item % per_image_;
      const int64_t first = ys.output * band / per_image_;
      const int64_t at = (image * ys.output + first) * xs.output * c_.out_channels;
      Operands part = operands;
      part.input =
          static_cast<const float*>(operands.input) + image * ys.input * xs.input * c_.in_channels;
      part.output = static_cast<float*>(operands.output) + at;
      if (c_.epilogue.residual) part.residual += at;
      bands_.Run(part, first, ys.output * (band + 1) / per_image_ - first, ys.input);
    });
  }

 private:
  const Convolution c_;
  const DepthwiseBands bands_;
  const int workers_;
  int64_t per_image_;
};

}  // namespace

std::optional<DepthwiseBands> DepthwiseBands::For(const Convolution& c) {
  const WindowAxis& ys = c.window.axes[1];
  const WindowAxis& xs = c.window.axes[2];
  if (!IsPlanarInference(c) || c.groups != c.in_channels || c.groups != c.out_channels ||
      c.groups < VectorLanes() || ys.taps > Band::kMaxTaps || ys.dilation != 1 ||
      xs.dilation != 1) {
    return std::nullopt;
  }
  const Kernel kernel = HWY_DYNAMIC_DISPATCH(FindBandKernel)(xs.taps, xs.stride);
  return kernel != nullptr ? std::optional(DepthwiseBands(c, kernel)) : std::nullopt;
}

void DepthwiseBands::Run(const Contraction::Operands& operands, int64_t first, int64_t count,
                         int64_t ring) const {
  const WindowAxis& ys = c_.window.axes[1];
  const WindowAxis& xs = c_.window.axes[2];
  const int64_t channels = c_.out_channels;
  Band band = {.xs = xs,
               .channels = channels,
               .epilogue = operands.Bind(c_.epilogue),
               .output = static_cast<float*>(operands.output),
               .count = count};
  band.rows[count].weights = static_cast<const float*>(operands.weights);
  for (int64_t index = 0; index < count; ++index) {
    Band::Row& row = band.rows[index];
    const int64_t top = (first + index) * ys.stride - ys.before;
    const int64_t first_tap = std::clamp<int64_t>(-top, 0, ys.taps);
    row.weights = static_cast<const float*>(operands.weights) + first_tap * xs.taps * channels;
    for (int64_t y = top + first_tap; y < std::min(top + ys.taps, ys.input); ++y) {
      if (index > 0 && y < top - ys.stride + ys.taps) ++row.shared;
      row.inputs[row.live++] =
          static_cast<const float*>(operands.input) + y % ring * xs.input * channels;
    }
  }
  kernel_(band);
  band.epilogue.ActivateStored(band.output, count * xs.output * channels);
}

std::unique_ptr<Contraction> DepthwiseConvolution(const ThreadPool& pool, const Convolution& c) {
  const std::optional<DepthwiseBands> bands = DepthwiseBands::For(c);
  return bands ? std::make_unique<Depthwise>(pool, c, *bands) : nullptr;
}

}  // namespace rillet::cpu
#endif
