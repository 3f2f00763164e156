#include "cpu/norm/batch_norm.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norm/batch_norm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Rows [begin, end): each is one pixel's channels if `inner` is 1, and else one channel's pixels.
void NormalizeRows(const ChannelView& view, int64_t begin, int64_t end, const float* x,
                   const float* mean, const float* factor, const float* offset, float* y) {
  const hn::ScalableTag<float> d;
  const int64_t lanes = hn::Lanes(d);
  const bool across_channels = view.inner == 1;
  const int64_t length = across_channels ? view.channels : view.inner;
  for (int64_t row = begin; row < end; ++row) {
    const int64_t channel = across_channels ? 0 : row % view.channels;
    for (int64_t i = 0; i < length; i += lanes) {
      const size_t live = length - i;
      const auto parameter = [&](const float* values) HWY_ATTR {
        return across_channels ? hn::LoadN(d, values + i, live) : hn::Set(d, values[channel]);
      };
      const auto centred = hn::Sub(hn::LoadN(d, x + row * length + i, live), parameter(mean));
      const auto result = hn::MulAdd(centred, parameter(factor), parameter(offset));
      // Masked stores are slow on some processors.
      if (live >= lanes) {
        hn::StoreU(result, d, y + row * length + i);
      } else {
        hn::StoreN(result, d, y + row * length + i, live);
      }
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(NormalizeRows);

void NormFactors(int64_t channels, const float* scale, const float* variance, float epsilon,
                 float* factor) {
  for (int64_t i = 0; i < channels; ++i) {
    factor[i] = (scale != nullptr ? scale[i] : 1) / std::sqrt(variance[i] + epsilon);
  }
}

void NormalizeChannels(ThreadPool& pool, const ChannelView& view, const float* x, const float* mean,
                       const float* factor, const float* offset, float* y) {
  if (view.channels == 0 || view.inner == 0) return;
  // Pixels with few channels are joined, to fill whole vectors.
  constexpr int64_t kJoined = 16;
  if (view.inner == 1 && view.channels < kJoined && view.outer >= kJoined) {
    const int64_t joined = kJoined * view.channels;
    float repeated[3][kJoined * kJoined];
    for (int64_t i = 0; i < joined; ++i) {
      repeated[0][i] = mean[i % view.channels];
      repeated[1][i] = factor[i % view.channels];
      repeated[2][i] = offset[i % view.channels];
    }
    NormalizeChannels(pool, {view.outer / kJoined, joined}, x, repeated[0], repeated[1],
                      repeated[2], y);
    const int64_t done = view.outer / kJoined * joined;
    return NormalizeChannels(pool, {view.outer % kJoined, view.channels}, x + done, mean, factor,
                             offset, y + done);
  }
  const int64_t rows = view.inner == 1 ? view.outer : view.outer * view.channels;
  const int64_t length = view.inner == 1 ? view.channels : view.inner;
  pool.ParallelFor(rows, 0.5 * static_cast<double>(length), [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(NormalizeRows)(view, begin, end, x, mean, factor, offset, y);
  });
}

}  // namespace rillet::cpu
#endif
