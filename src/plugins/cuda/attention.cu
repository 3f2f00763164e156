// Attention in one pass, so that the scores never reach memory. A block takes a few queries of one
// head, and goes through the keys and values a tile at a time in shared memory.
#include <cuda_pipeline_primitives.h>

#include "gpu/kernels/indexer.h"
#include "gpu/kernels/rows.h"
#include "plugins/cuda/launch.cuh"

namespace rillet::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kWarpQueries = 2;
constexpr int kBlockQueries = kWarps * kWarpQueries;

struct Arguments {
  gpu::Attention what;
  const float *q, *k, *v, *mask;
  float* output;
  int tile_keys;
};

// Starts to copy some rows of a matrix, with all the block's loads in flight at once.
__device__ void Stage(const float* from, const gpu::Matrices& layout, int rows, int columns,
                      float* to, int row_step, int column_step) {
  for (int row = threadIdx.y; row < rows; row += kWarps) {
    for (int column = threadIdx.x; column < columns; column += kWarp) {
      __pipeline_memcpy_async(to + row * row_step + column * column_step,
                              from + row * layout.row + column * layout.column, sizeof(float));
    }
  }
}

__device__ float WarpMax(float x) {
  for (int away = kWarp / 2; away > 0; away /= 2) x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, away));
  return x;
}

__device__ float WarpSum(float x) {
  for (int away = kWarp / 2; away > 0; away /= 2) x += __shfl_xor_sync(kAllLanes, x, away);
  return x;
}

// A lane scores one key of every 32, and sums `kChunks` columns of the values.
template <int kChunks>
__global__ void __launch_bounds__(kWarps* kWarp) Attend(const __grid_constant__ Arguments a) {
  const gpu::Attention& what = a.what;
  const int depth = what.depth, value_depth = what.value_depth;
  // An odd step puts the lanes' keys in different banks.
  const int key_step = depth | 1;
  extern __shared__ __align__(16) float queries[];
  float* keys = queries + depth * kBlockQueries;
  float* values = keys + a.tile_keys * key_step;
  const int lane = threadIdx.x;
  const int own = threadIdx.y * kWarpQueries;
  const int64_t groups = DivideUp(what.queries, kBlockQueries);

  for (int64_t task = blockIdx.x; task < what.batch[0] * what.batch[1] * groups;
       task += gridDim.x) {
    int64_t group = task;
    const int64_t head = gpu::TakeQuotient(group, groups);
    const int64_t first_query = group * kBlockQueries;
    const int query_count = min(what.queries - first_query, int64_t{kBlockQueries});
    const auto start = [&](const gpu::Matrices& layout, int64_t row) {
      return gpu::MatrixStart(layout, what.batch, head) + row * layout.row;
    };
    gpu::RunningSoftmax softmax[kWarpQueries];
    float sums[kWarpQueries][kChunks] = {};

    for (int64_t first_key = 0; first_key < what.keys; first_key += a.tile_keys) {
      const int key_count = min(what.keys - first_key, int64_t{a.tile_keys});
      __syncthreads();
      if (first_key == 0) {
        Stage(a.q + start(what.q, first_query), what.q, query_count, depth, queries, 1,
              kBlockQueries);
      }
      Stage(a.k + start(what.k, first_key), what.k, key_count, depth, keys, key_step, 1);
      Stage(a.v + start(what.v, first_key), what.v, key_count, value_depth, values, value_depth, 1);
      __pipeline_commit();
      __pipeline_wait_prior(0);
      __syncthreads();

      for (int base = 0; own < query_count && base < key_count; base += kWarp) {
        const int key = min(base + lane, key_count - 1);
        float weights[kWarpQueries] = {};
#pragma unroll 8
        for (int d = 0; d < depth; ++d) {
          const float k = keys[key * key_step + d];
          const float2 q = *reinterpret_cast<const float2*>(queries + d * kBlockQueries + own);
          weights[0] += q.x * k;
          weights[1] += q.y * k;
        }
#pragma unroll
        for (int i = 0; i < kWarpQueries; ++i) {
          float score = weights[i] * what.scale;
          if (base + lane >= key_count || own + i >= query_count) {
            score = -INFINITY;
          } else if (what.masked) {
            score += a.mask[start(what.mask, first_query + own + i) +
                            (first_key + key) * what.mask.column];
          }
          const float factor = softmax[i].Raise(WarpMax(score));
          weights[i] = softmax[i].Weigh(score);
          for (float& sum : sums[i]) sum *= factor;
        }
        const int live = min(kWarp, key_count - base);
#pragma unroll 8
        for (int j = 0; j < live; ++j) {
          const float first = __shfl_sync(kAllLanes, weights[0], j);
          const float second = __shfl_sync(kAllLanes, weights[1], j);
#pragma unroll
          for (int c = 0; c < kChunks; ++c) {
            const float v =
                values[(base + j) * value_depth + min(c * kWarp + lane, value_depth - 1)];
            sums[0][c] += first * v;
            sums[1][c] += second * v;
          }
        }
      }
    }

#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) {
      const float total = WarpSum(softmax[i].sum);
      if (own + i >= query_count) continue;
      float* row = a.output + start(what.out, first_query + own + i);
#pragma unroll
      for (int c = 0; c < kChunks; ++c) {
        const int column = c * kWarp + lane;
        if (column < value_depth) row[column * what.out.column] = sums[i][c] / total;
      }
    }
  }
}

}  // namespace

cudaError_t Launch(cudaStream_t stream, const gpu::Attention& what, const float* q, const float* k,
                   const float* v, const float* mask, float* output) {
  // What a block may have without asking for more.
  constexpr int64_t kSharedFloats = 48 * 1024 / sizeof(float);
  const int64_t query_floats = what.depth * kBlockQueries;
  const int64_t key_floats = (what.depth | 1) + what.value_depth;
  int tile_keys = kWarp;
  while (tile_keys < what.keys && query_floats + 2 * tile_keys * key_floats <= kSharedFloats) {
    tile_keys *= 2;
  }
  return Start({stream, what.batch[0] * what.batch[1] * DivideUp(what.queries, kBlockQueries),
                dim3(kWarp, kWarps), (query_floats + tile_keys * key_floats) * sizeof(float)},
               what.value_depth <= kWarp       ? Attend<1>
               : what.value_depth <= 2 * kWarp ? Attend<2>
                                               : Attend<kMaxAttentionDepth / kWarp>,
               Arguments{what, q, k, v, mask, output, tile_keys});
}

}  // namespace rillet::cuda
