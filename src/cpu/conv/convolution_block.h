#pragma once

#include <optional>

#include "cpu/conv/depthwise.h"
#include "cpu/conv/patches.h"
#include "cpu/gemm/gemm.h"

namespace rillet::cpu {

// A depthwise convolution with the dense one before it, the 1x1 one after it, or both, as in
// MobileNet's blocks. They take turns on bands of rows, so that the wide images between them never
// leave the second-level cache.
class ConvolutionBlock {
 public:
  // Only the last one may have a residual.
  struct Stages {
    std::optional<Convolution> before;
    Convolution depthwise;
    std::optional<Convolution> after;
  };

  // The dense stages' weights are in PanelPacking(). Only the first stage's input and the last
  // one's output are used.
  struct Operands {
    Contraction::Operands before, depthwise, after;
  };

  // Whether such a stage can join a block, and would gain by it.
  static bool TakesDepthwise(const Convolution& convolution);
  static bool TakesBefore(const Convolution& convolution);
  static bool TakesAfter(const Convolution& convolution);

  ConvolutionBlock(const ThreadPool& pool, const Stages& stages);

  double multiply_adds() const;
  size_t scratch_bytes() const;
  // `scratch` is 64-byte aligned.
  void Run(ThreadPool& pool, const Operands& operands, float* scratch) const;

 private:
  // What a worker's ring holds.
  struct Progress;

  int64_t padded_floats() const;
  void FillRing(const Contraction::Operands& operands, int64_t image, int64_t first, int64_t end,
                const float* padded, float* ring) const;
  void RunBand(const Operands& operands, int64_t item, const float* padded, float* scratch) const;

  Stages stages_;
  DepthwiseBands depthwise_;
  std::optional<Gemm> before_, after_;
  std::optional<Patches> patches_;
  int workers_;
  int64_t bands_per_image_, ring_rows_;
  // Of one worker's scratch memory.
  int64_t ring_floats_ = 0, worker_floats_;
};

}  // namespace rillet::cpu
