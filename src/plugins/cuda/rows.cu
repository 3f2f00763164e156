// The kernels in which a team of threads reduces, through CUB.
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "gpu/kernels/reduction.h"
#include "gpu/kernels/rows.h"
#include "plugins/cuda/launch.cuh"

namespace rillet::cuda {
namespace {

using gpu::Partial;
using gpu::ReductionStage;

// A team is the threads of a block that share threadIdx.y: a warp, or the whole block.
template <int kThreads>
struct Team {
  static constexpr int kSize = kThreads;
  static constexpr int kPerBlock = kSize == kWarp ? 4 : 1;
  using Reducer =
      std::conditional_t<kSize == kWarp, cub::WarpReduce<float>, cub::BlockReduce<float, kThreads>>;
  struct Shared {
    typename Reducer::TempStorage storage;
    float result;
  };

  int rank;
  Shared& shared;

  template <class Combine>
  __device__ float ForAll(float x, Combine combine) {
    x = Reducer(shared.storage).Reduce(x, combine);
    if constexpr (kSize == kWarp) {
      __syncwarp();
      return __shfl_sync(kAllLanes, x, 0);
    } else {
      if (rank == 0) shared.result = x;
      __syncthreads();
      x = shared.result;
      __syncthreads();
      return x;
    }
  }
  __device__ float Sum(float x) {
    return ForAll(x, [](float a, float b) { return a + b; });
  }
  __device__ float Max(float x) {
    return ForAll(x, [](float a, float b) { return fmaxf(a, b); });
  }
};

template <class Threads, class What>
__global__ void Rows(What what, const float* x, const float* scale, const float* offset, float* y) {
  __shared__ typename Threads::Shared shared[Threads::kPerBlock];
  Threads team{static_cast<int>(threadIdx.x), shared[threadIdx.y]};
  for (int64_t row = int64_t{blockIdx.x} * Threads::kPerBlock + threadIdx.y; row < what.rows;
       row += int64_t{gridDim.x} * Threads::kPerBlock) {
    gpu::RunRow(what, team, x + row * what.columns, scale, offset, y + row * what.columns);
  }
}

template <class What>
cudaError_t StartRows(cudaStream_t stream, const What& what, const float* x, const float* scale,
                      const float* offset, float* y) {
  const auto start = [&]<class Threads>() {
    return Start(
        {stream, DivideUp(what.rows, Threads::kPerBlock), dim3(Threads::kSize, Threads::kPerBlock)},
        Rows<Threads, What>, what, x, scale, offset, y);
  };
  // Few rows leave the card idle, so then more threads share each.
  const bool narrow = what.columns <= (what.rows < 2048 ? 128 : 1024);
  return narrow ? start.template operator()<Team<kWarp>>() : start.template operator()<Team<256>>();
}

constexpr int kRowWarps = 4;

__global__ void ReduceRows(const __grid_constant__ ReductionStage stage, const void* from,
                           void* to) {
  using Reducer = cub::WarpReduce<Partial>;
  __shared__ Reducer::TempStorage storage[kRowWarps];
  for (int64_t result = int64_t{blockIdx.x} * kRowWarps + threadIdx.y; result < stage.size();
       result += int64_t{gridDim.x} * kRowWarps) {
    const Partial share = stage.Share(from, result, threadIdx.x, kWarp);
    const Partial total = Reducer(storage[threadIdx.y]).Reduce(share, stage);
    if (threadIdx.x == 0) stage.Write(to, result, total);
    __syncwarp();
  }
}

// A warp reads neighbouring columns. The shares then change hands, so that each column's are in
// neighbouring lanes.
constexpr int kColumnTeam = 16;

__global__ void ReduceColumns(const __grid_constant__ ReductionStage stage, const void* from,
                              void* to) {
  using Reducer = cub::WarpReduce<Partial, kColumnTeam>;
  __shared__ Reducer::TempStorage storage[kWarp];
  __shared__ Partial shares[kWarp][kColumnTeam + 1];
  const int thread = threadIdx.y * kWarp + threadIdx.x;
  const int column = thread / kColumnTeam, rank = thread % kColumnTeam;
  for (int64_t first = int64_t{blockIdx.x} * kWarp; first < stage.size();
       first += int64_t{gridDim.x} * kWarp) {
    shares[threadIdx.x][threadIdx.y] =
        first + threadIdx.x < stage.size()
            ? stage.Share(from, first + threadIdx.x, threadIdx.y, kColumnTeam)
            : stage.Neutral();
    __syncthreads();
    const Partial total = Reducer(storage[column]).Reduce(shares[column][rank], stage);
    if (rank == 0 && first + column < stage.size()) stage.Write(to, first + column, total);
    __syncthreads();
  }
}

}  // namespace

cudaError_t Launch(cudaStream_t stream, const ReductionStage& stage, const void* from, void* to) {
  if (stage.along_rows()) {
    return Start({stream, DivideUp(stage.size(), kRowWarps), dim3(kWarp, kRowWarps)}, ReduceRows,
                 stage, from, to);
  }
  return Start({stream, DivideUp(stage.size(), kWarp), dim3(kWarp, kColumnTeam)}, ReduceColumns,
               stage, from, to);
}

cudaError_t Launch(cudaStream_t stream, const gpu::Softmax& what, const float* x, float* y) {
  return StartRows(stream, what, x, nullptr, nullptr, y);
}

cudaError_t Launch(cudaStream_t stream, const gpu::LayerNorm& what, const float* x,
                   const float* scale, const float* offset, float* y) {
  return StartRows(stream, what, x, scale, offset, y);
}

}  // namespace rillet::cuda
