// The float32 kernels that MakeConvolution and MakeMatMul choose among, and a pooling to beat.
#pragma once

#include "cpu/conv/convolution.h"
#include "cpu/gemm/matmul.h"
#include "cpu/pool/pooling.h"

namespace rillet::cpu {

// Each is null when oneDNN has only its slow reference kernel, or none, for the case.
std::unique_ptr<Contraction> OneDnnConvolution(const ThreadPool& pool,
                                               const Convolution& convolution);
std::unique_ptr<Contraction> OneDnnMatMul(const ThreadPool& pool, const MatMul& product);
std::unique_ptr<Pooler> OneDnnPooler(const ThreadPool& pool, const Pooling& pooling);

// Costs nothing to start and allocates nothing, but does not block for the caches. Needs b to be
// reused or to have a column stride of 1.
std::unique_ptr<Contraction> SmallMatMul(const MatMul& product);

// Our own kernels, each null for a case that it does not cover. bench/kernels compares them with
// oneDNN's. Winograd's `tile` is 2 or 4.
std::unique_ptr<Contraction> PackedMatMul(const ThreadPool& pool, const MatMul& product);
std::unique_ptr<Contraction> PackedConvolution(const ThreadPool& pool,
                                               const Convolution& convolution);
std::unique_ptr<Contraction> WinogradConvolution(const ThreadPool& pool,
                                                 const Convolution& convolution, int tile);
std::unique_ptr<Contraction> DotProductConvolution(const ThreadPool& pool,
                                                   const Convolution& convolution);
std::unique_ptr<Contraction> DepthwiseConvolution(const ThreadPool& pool,
                                                  const Convolution& convolution);

// Whether each window is one input pixel, so that the convolution is a matrix product.
inline bool IsPointwise(const Window& window) {
  for (const WindowAxis& axis : window.axes) {
    if (axis.taps != 1 || axis.stride != 1 || axis.input != axis.output || axis.before != 0)
      return false;
  }
  return true;
}

// Whether it computes the output of a 2-D convolution in which nothing is empty.
inline bool IsPlanarInference(const Convolution& c) {
  const WindowAxis& depth = c.window.axes[0];
  return c.result == Convolution::Result::kOutput && depth.input == 1 && depth.output == 1 &&
         depth.taps == 1 && depth.before == 0 && c.window.input_pixels() > 0 &&
         c.window.output_pixels() > 0 && c.window.taps() > 0 && c.in_channels > 0 &&
         c.out_channels > 0;
}

}  // namespace rillet::cpu
