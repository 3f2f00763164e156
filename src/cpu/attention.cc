#include "cpu/attention.h"

#include <algorithm>
#include <numbers>

#include "base/shape_rules.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// Scales and masks `count` scores from `at` on, of which the mask has only so many.
HWY_INLINE V Adjusted(const Attention::Problem& p, V scores, const void* mask, int64_t at,
                      int64_t count) {
  const Floats d;
  scores = hn::Mul(scores, hn::Set(d, p.scale));
  if (p.mask_kind == Attention::Mask::kAdded)
    return hn::Add(scores, hn::LoadN(d, static_cast<const float*>(mask) + at, count));
  if (p.mask_kind == Attention::Mask::kNone) return scores;
  const hn::RebindToSigned<Floats> di;
  const auto flags =
      hn::LoadN(hn::Rebind<uint8_t, Floats>(), static_cast<const uint8_t*>(mask) + at, count);
  return hn::IfThenElse(hn::RebindMask(d, hn::Eq(hn::PromoteTo(di, flags), hn::Zero(di))),
                        hn::Set(d, p.masked_score), scores);
}

// Turns rows of products, padded to whole vectors, into e^(score - the row's greatest), and gives
// their sums. Each pass covers all rows, so that one row's reduction overlaps the next one's work.
void Exponentiate(const Attention::Problem& p, float* scores, int64_t stride, int64_t rows,
                  const void* mask, int64_t mask_at, float* sums) {
  const Floats d;

  const V lowest = hn::Neg(hn::Inf(d));
  const int64_t columns = p.columns;
  const int64_t whole = columns - columns % kLanes;
  for (int64_t row = 0; row < rows; ++row, mask_at += p.mask.row) {
    float* x = scores + row * stride;
    // A NaN may be missed here, since it reaches the sum anyway.
    V greatest = lowest;
    for (int64_t i = 0; i < whole; i += kLanes) {
      const V score = Adjusted(p, hn::Load(d, x + i), mask, mask_at + i, kLanes);
      hn::Store(score, d, x + i);
      greatest = hn::Max(greatest, score);
    }
    if (const int64_t rest = columns - whole; rest > 0) {
      const V score = hn::IfThenElse(
          hn::FirstN(d, rest),
          Adjusted(p, hn::LoadN(d, x + whole, rest), mask, mask_at + whole, rest), lowest);
      hn::Store(score, d, x + whole);
      greatest = hn::Max(greatest, score);
    }
    sums[row] = hn::ReduceMax(d, greatest);
  }
  for (int64_t row = 0; row < rows; ++row) {
    float* x = scores + row * stride;
    const V greatest = hn::Set(d, sums[row]);
    V sum = hn::Zero(d);
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; i += kLanes) {
      const V power = math::Exp2(d, hn::Mul(hn::Sub(hn::Load(d, x + i), greatest),
                                            hn::Set(d, std::numbers::log2e_v<float>)));
      hn::Store(power, d, x + i);
      sum = hn::Add(sum, power);
    }
    sums[row] = hn::ReduceSum(d, sum);
  }
}

void DivideRows(float* x, int64_t stride, int64_t rows, int64_t columns, const float* divisors) {
  const Floats d;
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    const V factor = hn::Set(d, 1 / divisors[row]);
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes)
      hn::StoreU(hn::Mul(hn::LoadU(d, x + i), factor), d, x + i);
    if (i < columns)
      hn::StoreN(hn::Mul(hn::LoadN(d, x + i, columns - i), factor), d, x + i, columns - i);
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(Exponentiate);
HWY_EXPORT(DivideRows);

constexpr int64_t kMaxBlockRows = 8 * Gemm::kTileRows;
// A block of scores should leave room in the first-level cache, unless its rows are long.
constexpr int64_t kBlockFloats = 3 << 10;
constexpr int64_t kLine = 16;

}  // namespace

Attention::Attention(const ThreadPool& pool, const Problem& problem)
    : problem_(problem),
      scoring_(problem.depth, problem.columns),
      mixing_(problem.columns, problem.width),
      workers_(WorthwhileThreads(pool, multiply_adds())),
      // The extra line keeps the rows out of each other's cache sets.
      scores_row_((CeilDiv(problem.columns, kLine) | 1) * kLine) {
  const int64_t matrices = problem.batch.elements();
  parts_ = matrices % workers_ == 0 || matrices >= 4 * workers_ ? 1 : workers_;
  block_rows_ = std::clamp(RoundUp(kBlockFloats / scores_row_, Gemm::kTileRows),
                           4 * Gemm::kTileRows, kMaxBlockRows);
  worker_floats_ = RoundUp(scoring_.packed_floats(), kLine) +
                   RoundUp(mixing_.packed_floats(), kLine) + block_rows_ * scores_row_;
}

double Attention::multiply_adds() const {
  const Problem& p = problem_;
  return static_cast<double>(p.batch.elements() * p.rows * p.columns) *
         static_cast<double>(p.depth + p.width);
}

void Attention::Run(ThreadPool& pool, const Operands& operands, float* scratch) const {
  ShareWork(pool, workers_, problem_.batch.elements() * parts_, [&](int64_t item, int worker) {
    const int64_t part = item % parts_;
    RunRows(operands, item / parts_, problem_.rows * part / parts_,
            problem_.rows * (part + 1) / parts_, scratch + worker * worker_floats_);
  });
}

void Attention::RunRows(const Operands& operands, int64_t matrix, int64_t first, int64_t end,
                        float* scratch) const {
  const Problem& p = problem_;
  float* const keys = scratch;
  float* const values = keys + RoundUp(scoring_.packed_floats(), kLine);
  float* const scores = values + RoundUp(mixing_.packed_floats(), kLine);
  scoring_.Pack(operands.keys + p.keys.Start(p.batch, matrix), p.keys.row, p.keys.column, 0,
                p.depth, keys);
  mixing_.Pack(operands.values + p.values.Start(p.batch, matrix), p.values.row, 1, 0, p.columns,
               values);
  const float* const queries = operands.queries + p.queries.Start(p.batch, matrix);
  float* const output = operands.output + p.output.Start(p.batch, matrix);
  const int64_t mask = p.mask_kind == Mask::kNone ? 0 : p.mask.Start(p.batch, matrix);

  for (int64_t row = first; row < end; row += block_rows_) {
    const int64_t rows = std::min(block_rows_, end - row);
    float sums[kMaxBlockRows];
    scoring_.Multiply({.a = queries + row * p.queries.row,
                       .a_row = p.queries.row,
                       .packed = keys,
                       .c = scores,
                       .c_row = scores_row_,
                       .rows = rows,
                       .end_panel = scoring_.panels()});
    HWY_DYNAMIC_DISPATCH(Exponentiate)(p, scores, scores_row_, rows, operands.mask,
                                       mask + row * p.mask.row, sums);
    mixing_.Multiply({.a = scores,
                      .a_row = scores_row_,
                      .packed = values,
                      .c = output + row * p.output.row,
                      .c_row = p.output.row,
                      .rows = rows,
                      .end_panel = mixing_.panels()});
    HWY_DYNAMIC_DISPATCH(DivideRows)(output + row * p.output.row, p.output.row, rows, p.width,
                                     sums);
  }
}

}  // namespace rillet::cpu
#endif
