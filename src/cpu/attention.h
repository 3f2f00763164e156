#pragma once

#include <array>
#include <vector>

#include "base/thread_pool.h"
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/matmul.h"

namespace rillet::cpu {

// A batch of output = softmax(steps(queries keys)) values, in float32. The scores exist only
// a few rows at a time, in cache.
class Attention {
 public:
  // One op on the scores. Each is rounded on its own, so a huge added mask absorbs a score.
  struct ScoreStep {
    enum class Kind {
      // By `constant`.
      kMultiply,
      kDivide,
      // Adds the operand's floats.
      kAdd,
      // Keeps the score where the operand's bool is true, and else takes `constant`.
      kSelect,
      // Multiplies by the operand's floats.
      kWeigh
    };

    Kind kind;
    float constant = 0;
    // [rows, columns]. Any stride may be 0, and the column stride is 0 or 1.
    MatMul::Matrices operand;
  };
  static constexpr int kMaxSteps = 8;

  struct Problem {
    Shape batch;
    // None is 0.
    int64_t rows = 1, columns = 1, depth = 1, width = 1;
    // [rows, depth], [depth, columns], [columns, width] and [rows, width]. The rows of all but the
    // keys are dense. The inputs' batch strides may be 0, as for grouped heads.
    MatMul::Matrices queries, keys, values, output;
    // In order; at most kMaxSteps.
    std::vector<ScoreStep> steps;
    // So many of the last steps come after the softmax. At least one step must come before it.
    size_t late_steps = 0;
  };

  struct Operands {
    const float* queries;
    const float* keys;
    const float* values;
    // The operand of each step that has one.
    std::array<const void*, kMaxSteps> steps;
    float* output;
  };

  Attention(const ThreadPool& pool, const Problem& problem);

  double multiply_adds() const;
  size_t scratch_bytes() const { return workers_ * worker_floats_ * sizeof(float); }
  // `scratch` is 64-byte aligned.
  void Run(ThreadPool& pool, const Operands& operands, float* scratch) const;

 private:
  struct Worker;

  void Weigh(const Operands& operands, int64_t matrix, int64_t row, int64_t rows, float* scores,
             float* sums) const;
  void RunRows(const Operands& operands, int64_t matrix, int64_t first, int64_t end,
               Worker& worker) const;

  Problem problem_;
  Panels keys_;
  // The first has whole vectors of columns.
  Gemm scoring_, mixing_;
  // Whether there are enough rows to repay packing them.
  bool packs_keys_, packs_values_;
  int workers_;
  // Into how many parts the rows of one matrix are divided among the workers.
  int64_t parts_;
  int64_t scores_row_, block_rows_, worker_floats_;
};

}  // namespace rillet::cpu
