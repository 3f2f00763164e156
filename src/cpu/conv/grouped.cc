// Convolutions whose groups are so small that one vector holds several. Each step spreads one
// channel of every group over that group's lanes, so the filter is read as it is.
#include <algorithm>
#include <vector>

#include "base/shape_rules.h"
#include "cpu/conv/kernels.h"
#include "cpu/conv/patches.h"
#include "cpu/gemm/panels.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/grouped.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The sums of one output row. `taps` has each tap's offset from the start of a window.
void ConvolveGroups(const Convolution& c, std::span<const int64_t> taps, const float* input,
                    const float* weights, float* output) {
  // The sums and the inputs must fit in 32 registers, or in 16.
  constexpr int kPixels = kLanes >= 16 ? 8 : 6;
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const int64_t channels = c.in_channels;
  const auto size = static_cast<int32_t>(channels / c.groups);
  const auto leaders = hn::And(hn::Iota(di, 0), hn::Set(di, -size));
  const int64_t width = c.window.axes[2].output;
  const int64_t step = c.window.axes[2].stride * channels;
  for (int64_t first = 0; first < width; first += kPixels) {
    // Pixels past the end repeat the last.
    int64_t starts[kPixels];
    for (int p = 0; p < kPixels; ++p) starts[p] = std::min(first + p, width - 1) * step;
    // The last vector overlaps the one before it.
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t channel = std::min(next, channels - kLanes);
      hn::Vec<Floats> sums[kPixels], pixels[kPixels];
#pragma GCC unroll 8
      for (auto& sum : sums) sum = hn::Zero(d);
      const float* row = weights + channel;
      for (const int64_t tap : taps) {
#pragma GCC unroll 8
        for (int p = 0; p < kPixels; ++p)
          pixels[p] = hn::LoadU(d, input + tap + channel + starts[p]);
        for (int32_t member = 0; member < size; ++member, row += channels) {
          const auto spread = hn::IndicesFromVec(d, hn::Add(leaders, hn::Set(di, member)));
          const auto weight = hn::LoadU(d, row);
#pragma GCC unroll 8
          for (int p = 0; p < kPixels; ++p)
            sums[p] = hn::MulAdd(hn::TableLookupLanes(pixels[p], spread), weight, sums[p]);
        }
      }
#pragma GCC unroll 8
      for (int p = 0; p < kPixels; ++p) {
        if (first + p < width) hn::StoreU(sums[p], d, output + (first + p) * channels + channel);
      }
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(ConvolveGroups);

class Grouped final : public Contraction {
 public:
  Grouped(const ThreadPool& pool, const Convolution& c)
      : c_(c),
        patches_(c.window, c.in_channels),
        workers_(WorthwhileThreads(pool, 2 * c.window.live_taps() *
                                             static_cast<double>(c.window.output_pixels()) *
                                             static_cast<double>(c.in_channels * GroupSize()))) {
    const int64_t together = c.window.taps() / std::ssize(patches_.pieces());
    for (const int64_t piece : patches_.pieces()) {
      for (int64_t tap = 0; tap < together; ++tap) taps_.push_back(piece + tap * c.in_channels);
    }
  }

  std::string implementation() const override { return "grouped"; }
  size_t scratch_bytes() const override { return patches_.padded_floats() * sizeof(float); }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const float* input =
        patches_.Pad(pool, static_cast<const float*>(operands.input), static_cast<float*>(scratch));
    const int64_t width = c_.window.axes[2].output;
    ShareWork(pool, workers_, c_.window.output_pixels() / width, [&](int64_t row, int) {
      int64_t start = 0;
      patches_.Locate(row * width, 1, &start);
      const int64_t at = row * width * c_.out_channels;
      float* output = static_cast<float*>(operands.output) + at;
      HWY_DYNAMIC_DISPATCH(ConvolveGroups)(c_, taps_, input + start,
                                           static_cast<const float*>(operands.weights), output);
      operands.Bind(c_.epilogue).At(at).Apply(output, width, c_.out_channels);
    });
  }

 private:
  int64_t GroupSize() const { return c_.in_channels / c_.groups; }

  const Convolution c_;
  const Patches patches_;
  const int workers_;
  std::vector<int64_t> taps_;
};

}  // namespace

std::unique_ptr<Contraction> GroupedConvolution(const ThreadPool& pool, const Convolution& c) {
  if (!IsPlanarInference(c) || c.in_channels != c.out_channels || !Patches::Suit(c.window))
    return nullptr;
  const int64_t size = c.in_channels / c.groups;
  const int64_t lanes = VectorLanes();
  if (size == 1 || size >= lanes || lanes % size != 0 || c.in_channels < lanes) return nullptr;
  return std::make_unique<Grouped>(pool, c);
}

}  // namespace rillet::cpu
#endif
