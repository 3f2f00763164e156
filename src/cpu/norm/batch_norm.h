#pragma once

#include <cstdint>

#include "base/thread_pool.h"

namespace rillet::cpu {

// A tensor seen as [outer, channels, inner].
struct ChannelView {
  int64_t outer = 1;
  int64_t channels = 1;
  int64_t inner = 1;
};

// factor = scale / sqrt(variance + epsilon). A null scale is 1.
void NormFactors(int64_t channels, const float* scale, const float* variance, float epsilon,
                 float* factor);

// y = (x - mean) * factor + offset, with the three given for each channel. y may be x.
void NormalizeChannels(ThreadPool& pool, const ChannelView& view, const float* x, const float* mean,
                       const float* factor, const float* offset, float* y);

}  // namespace rillet::cpu
