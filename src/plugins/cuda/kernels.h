// Launches our own kernels. This is all that nvcc compiles.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "gpu/abi/operations.h"

namespace rillet::gpu {
struct CopyUnits;
struct FillUnits;
struct GatherUnits;
struct Program;
struct ReductionStage;
}  // namespace rillet::gpu

namespace rillet::cuda {

cudaError_t Launch(cudaStream_t stream, const gpu::Program& program, void* output);
cudaError_t Launch(cudaStream_t stream, const gpu::FillUnits& units);
cudaError_t Launch(cudaStream_t stream, const gpu::CopyUnits& units);
cudaError_t Launch(cudaStream_t stream, const gpu::GatherUnits& units);

// An epilogue on a dense matrix. The sums may be the output.
struct Finishing {
  gpu::Epilogue epilogue;
  int64_t size;
  int64_t columns;
  const float* sums;
  const float* bias;
  const float* residual;
  float* output;
};
cudaError_t Launch(cudaStream_t stream, const Finishing& finishing);

cudaError_t Launch(cudaStream_t stream, const gpu::ReductionStage& stage, const void* from,
                   void* to);
cudaError_t Launch(cudaStream_t stream, const gpu::Softmax& what, const float* x, float* y);
cudaError_t Launch(cudaStream_t stream, const gpu::LayerNorm& what, const float* x,
                   const float* scale, const float* offset, float* y);

inline constexpr int64_t kMaxAttentionDepth = 128;
cudaError_t Launch(cudaStream_t stream, const gpu::Attention& what, const float* q, const float* k,
                   const float* v, const float* mask, float* output);

}  // namespace rillet::cuda
