// Convolutions with too few output channels to fill a vector, such as a network's last layer or a
// filter on a signal. The vectors run along the window instead, and each output is a dot product.
#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/conv/kernels.h"
#include "cpu/conv/patches.h"
#include "cpu/copy/strided_copy.h"
#include "cpu/gemm/panels.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/dot_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef RILLET_NARROW_BLOCK
#define RILLET_NARROW_BLOCK
namespace rillet::cpu {
namespace {

constexpr int64_t kBlockPixels = 192;

// `starts` has room for kBlockPixels, and every entry is valid. For each channel, `weights` holds
// each piece padded to whole vectors.
struct NarrowBlock {
  const float* input;
  const int64_t* starts;
  int64_t pixels;
  std::span<const int64_t> pieces;
  int64_t piece_depth;
  const float* weights;
  int64_t channels;
  float* output;
};

}  // namespace
}  // namespace rillet::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

template <int kChannels>
void DotChannels(const NarrowBlock& block, int64_t channel) {
  constexpr int kPixels = kLanes >= 16 || kChannels <= 2 ? 6 : 3;
  const Floats d;
  const int64_t padded_depth = RoundUp(block.piece_depth, kLanes);
  const int64_t filter = padded_depth * std::ssize(block.pieces);
  for (int64_t pixel = 0; pixel < block.pixels; pixel += kPixels) {
    const float* windows[kPixels];
    hn::Vec<Floats> sums[kPixels * kChannels];
#pragma GCC unroll 24
    for (int i = 0; i < kPixels * kChannels; ++i) {
      windows[i / kChannels] = block.input + block.starts[pixel + i / kChannels];
      sums[i] = hn::Zero(d);
    }
    const float* weights = block.weights + channel * filter;
    const auto add = [&](int64_t at, auto load) HWY_ATTR {
#pragma GCC unroll 24
      for (int i = 0; i < kPixels * kChannels; ++i) {
        sums[i] = hn::MulAdd(load(windows[i / kChannels] + at),
                             hn::Load(d, weights + i % kChannels * filter), sums[i]);
      }
      weights += kLanes;
    };
    const int64_t rest = block.piece_depth % kLanes;
    for (const int64_t piece : block.pieces) {
      const int64_t end = piece + block.piece_depth - rest;
      for (int64_t at = piece; at < end; at += kLanes)
        add(at, [&](const float* from) HWY_ATTR { return hn::LoadU(d, from); });
      if (rest > 0) add(end, [&](const float* from) HWY_ATTR { return hn::LoadN(d, from, rest); });
    }
#pragma GCC unroll 24
    for (int i = 0; i < kPixels * kChannels; ++i) {
      if (pixel + i / kChannels >= block.pixels) break;
      block.output[(pixel + i / kChannels) * block.channels + channel + i % kChannels] =
          hn::ReduceSum(d, sums[i]);
    }
  }
}

void DotBlock(const NarrowBlock& block) {
  constexpr void (*kKernels[])(const NarrowBlock&, int64_t) = {DotChannels<1>, DotChannels<2>,
                                                               DotChannels<3>, DotChannels<4>};
  for (int64_t channel = 0; channel < block.channels; channel += 4) {
    kKernels[std::min<int64_t>(block.channels - channel, 4) - 1](block, channel);
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(DotBlock);

// Each output channel's filter in one stretch, with each piece padded to whole vectors.
class FilterPacking final : public Packing {
 public:
  FilterPacking(int64_t channels, int64_t pieces, int64_t piece_depth)
      : dims_{channels, pieces, piece_depth},
        plain_{1, piece_depth * channels, channels},
        packed_{pieces * RoundUp(piece_depth, VectorLanes()), RoundUp(piece_depth, VectorLanes()),
                1} {}

  size_t bytes() const override { return dims_[0] * packed_[0] * sizeof(float); }
  std::string layout() const override {
    return "dot_product" + dims_.ToString() + packed_.ToString();
  }
  void Pack(ThreadPool&, const float* weights, float* packed) const override {
    std::fill_n(packed, dims_[0] * packed_[0], 0.0F);
    StridedCopy(sizeof(float), dims_, plain_, packed_).Run(weights, packed);
  }
  void Unpack(const float* packed, float* weights) const override {
    StridedCopy(sizeof(float), dims_, packed_, plain_).Run(packed, weights);
  }

 private:
  // The last two are strides.
  const Shape dims_, plain_, packed_;
};

class DotProduct final : public Contraction {
 public:
  DotProduct(const ThreadPool& pool, const Convolution& c, const Patches& patches,
             int64_t piece_depth)
      : Contraction(
            std::make_shared<FilterPacking>(c.out_channels, patches.pieces().size(), piece_depth)),
        c_(c),
        patches_(patches),
        piece_depth_(piece_depth),
        workers_(WorthwhileThreads(pool, static_cast<double>(c.window.output_pixels()) *
                                             static_cast<double>(packing()->bytes()))) {}

  std::string implementation() const override { return "dot_product"; }
  size_t scratch_bytes() const override { return patches_.padded_floats() * sizeof(float); }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const float* input =
        patches_.Pad(pool, static_cast<const float*>(operands.input), static_cast<float*>(scratch));
    const int64_t pixels = c_.window.output_pixels();
    const int64_t channels = c_.out_channels;
    ShareWork(pool, workers_, CeilDiv(pixels, kBlockPixels), [&](int64_t index, int) {
      const int64_t first = index * kBlockPixels;
      const int64_t count = std::min(kBlockPixels, pixels - first);
      int64_t starts[kBlockPixels] = {};
      patches_.Locate(first, count, starts);
      float* output = static_cast<float*>(operands.output) + first * channels;
      HWY_DYNAMIC_DISPATCH(DotBlock)({input, starts, count, patches_.pieces(), piece_depth_,
                                      static_cast<const float*>(operands.weights), channels,
                                      output});
      operands.Bind(c_.epilogue).At(first * channels).Apply(output, count, channels);
    });
  }

 private:
  const Convolution c_;
  const Patches patches_;
  const int64_t piece_depth_;
  const int workers_;
};

}  // namespace

std::unique_ptr<Contraction> DotProductConvolution(const ThreadPool& pool, const Convolution& c) {
  if (!IsPlanarInference(c) || c.groups != 1 || 2 * c.out_channels > VectorLanes() ||
      !Patches::Suit(c.window))
    return nullptr;
  const Patches patches(c.window, c.in_channels);
  const int64_t terms = c.window.taps() * c.in_channels, pieces = std::ssize(patches.pieces());
  // It must take fewer vector operations than a kernel with one for each term.
  constexpr int64_t kOperationsToSumLanes = 10;
  const int64_t vectors = pieces * CeilDiv(terms / pieces, VectorLanes());
  if (c.out_channels * (vectors + kOperationsToSumLanes) > terms) return nullptr;
  return std::make_unique<DotProduct>(pool, c, patches, terms / pieces);
}

}  // namespace rillet::cpu
#endif
