#pragma once

#include <cstdint>

#include "plugins/cuda/kernels.h"

namespace rillet::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = ~0U;

__host__ __device__ inline int64_t DivideUp(int64_t n, int64_t by) { return (n + by - 1) / by; }

// Kernels loop over the blocks' work, so that there is no limit to `blocks`.
struct Grid {
  cudaStream_t stream;
  int64_t blocks;
  dim3 threads;
  size_t shared_bytes = 0;
};

template <class... Parameters, class... Arguments>
cudaError_t Start(const Grid& grid, void (*kernel)(Parameters...), const Arguments&... arguments) {
  constexpr int64_t kMaxBlocks = 1 << 22;
  cudaLaunchConfig_t config = {};
  config.gridDim = static_cast<unsigned>(grid.blocks < kMaxBlocks ? grid.blocks : kMaxBlocks);
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = grid.stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

}  // namespace rillet::cuda
