#pragma once

#include <optional>

#include "cpu/conv/convolution.h"

namespace rillet::cpu {

// A float32 depthwise convolution, a band of output rows at a time, on the calling thread.
class DepthwiseBands {
 public:
  static constexpr int64_t kMaxRows = 16;
  struct Band;

  // Empty for a case that it does not cover.
  static std::optional<DepthwiseBands> For(const Convolution& convolution);

  // Computes `count` rows of one image, from row `first` on; the output and the residual start
  // there. The input holds `ring` rows, and has row y at y % ring.
  void Run(const Contraction::Operands& operands, int64_t first, int64_t count, int64_t ring) const;

 private:
  using Kernel = void (*)(const Band&);

  DepthwiseBands(const Convolution& convolution, Kernel kernel)
      : c_(convolution), kernel_(kernel) {}

  Convolution c_;
  Kernel kernel_;
};

}  // namespace rillet::cpu
