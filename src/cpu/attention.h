#pragma once

#include "base/thread_pool.h"
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/matmul.h"

namespace rillet::cpu {

// A batch of output = softmax(mask(scale * queries keys)) values, in float32. The scores exist only
// a few rows at a time, in cache.
class Attention {
 public:
  enum class Mask {
    kNone,
    // Floats that are added to the scores.
    kAdded,
    // Bools; where one is false, the score is `masked_score`.
    kSelecting
  };

  struct Problem {
    Shape batch;
    int64_t rows = 1, columns = 1, depth = 1, width = 1;
    // [rows, depth], [depth, columns], [columns, width], [rows, columns] and [rows, width]. The
    // rows of all but the keys are dense.
    MatMul::Matrices queries, keys, values, mask, output;
    float scale = 1;
    Mask mask_kind = Mask::kNone;
    float masked_score = 0;
  };

  struct Operands {
    const float* queries;
    const float* keys;
    const float* values;
    const void* mask;
    float* output;
  };

  Attention(const ThreadPool& pool, const Problem& problem);

  double multiply_adds() const;
  size_t scratch_bytes() const { return workers_ * worker_floats_ * sizeof(float); }
  // `scratch` is 64-byte aligned.
  void Run(ThreadPool& pool, const Operands& operands, float* scratch) const;

 private:
  void RunRows(const Operands& operands, int64_t matrix, int64_t first, int64_t end,
               float* scratch) const;

  Problem problem_;
  Gemm scoring_, mixing_;
  int workers_;
  // Into how many parts the rows of one matrix are divided among the workers.
  int64_t parts_;
  int64_t scores_row_, block_rows_, worker_floats_;
};

}  // namespace rillet::cpu
