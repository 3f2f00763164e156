#include "cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/shape_rules.h"
#include "cpu/gemm/direct.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

using Kind = Attention::ScoreStep::Kind;

// Replaces each vector of scores by change(scores, row, column, count), where `count` lanes are
// real. If `greatest` is given, it gets each row's maximum, and the padding becomes -infinity.
template <class Change>
HWY_INLINE void ChangeScores(float* scores, int64_t stride, int64_t rows, int64_t columns,
                             float* greatest, Change change) {
  const Floats d;
  const V lowest = hn::Neg(hn::Inf(d));
  const int64_t whole = columns - columns % kLanes;
  for (int64_t row = 0; row < rows; ++row, scores += stride) {
    // A NaN may be missed here, since it reaches the sum anyway.
    V most = lowest;
    for (int64_t i = 0; i < whole; i += kLanes) {
      const V score = change(hn::Load(d, scores + i), row, i, kLanes);
      hn::Store(score, d, scores + i);
      most = hn::Max(most, score);
    }
    if (const int64_t rest = columns - whole; rest > 0) {
      const V score = hn::IfThenElse(hn::FirstN(d, rest),
                                     change(hn::Load(d, scores + whole), row, whole, rest), lowest);
      hn::Store(score, d, scores + whole);
      most = hn::Max(most, score);
    }
    if (greatest != nullptr) greatest[row] = hn::ReduceMax(d, most);
  }
}

// `at` is where the first of these rows starts in the step's operand.
void ApplyStep(const Attention::ScoreStep& step, const void* operand, int64_t at, float* scores,
               int64_t stride, int64_t rows, int64_t columns, float* greatest) {
  const Floats d;
  const hn::RebindToSigned<Floats> di;
  const V constant = hn::Set(d, step.constant);
  const int64_t pitch = step.operand.row;
  const bool dense = step.operand.column != 0;
  const auto apply = [&](auto change) RILLET_INLINED {
    ChangeScores(scores, stride, rows, columns, greatest, change);
  };
  const auto load = [&](int64_t row, int64_t column, int64_t count) RILLET_INLINED {
    const float* from = static_cast<const float*>(operand) + at + row * pitch;
    return !dense            ? hn::Set(d, *from)
           : count == kLanes ? hn::LoadU(d, from + column)
                             : hn::LoadN(d, from + column, count);
  };
  switch (step.kind) {
    case Kind::kMultiply:
      return apply([&](V x, auto...) RILLET_INLINED { return hn::Mul(x, constant); });
    case Kind::kDivide:
      return apply([&](V x, auto...) RILLET_INLINED { return hn::Div(x, constant); });
    case Kind::kAdd:
      return apply([&](V x, auto... place) RILLET_INLINED { return hn::Add(x, load(place...)); });
    case Kind::kWeigh:
      return apply([&](V x, auto... place) RILLET_INLINED { return hn::Mul(x, load(place...)); });
    case Kind::kSelect:
      return apply([&](V x, int64_t row, int64_t column, int64_t count) RILLET_INLINED {
        const hn::Rebind<uint8_t, Floats> db;
        const uint8_t* from = static_cast<const uint8_t*>(operand) + at + row * pitch;
        const auto flags = !dense            ? hn::Set(db, *from)
                           : count == kLanes ? hn::LoadU(db, from + column)
                                             : hn::LoadN(db, from + column, count);
        return hn::IfThenElse(hn::RebindMask(d, hn::Eq(hn::PromoteTo(di, flags), hn::Zero(di))),
                              constant, x);
      });
  }
}

// Turns rows of scores, padded to whole vectors, into e^(score - the row's greatest). `sums` holds
// each row's greatest, and gets its sum.
void Exponentiate(float* scores, int64_t stride, int64_t rows, int64_t columns, float* sums) {
  const Floats d;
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

HWY_EXPORT(ApplyStep);
HWY_EXPORT(Exponentiate);
HWY_EXPORT(DivideRows);

constexpr int64_t kMaxBlockRows = 8 * Gemm::kTileRows;
// A block of scores should leave room in the first-level cache, unless its rows are long.
constexpr int64_t kBlockFloats = 3 << 10;
constexpr int64_t kLine = 16;
constexpr int64_t kMaxDirectRows = 4;

// The same results, from a problem that has at least one step and is quicker to solve.
Attention::Problem Simplified(Attention::Problem p) {
  using Kind = Attention::ScoreStep::Kind;
  if (p.steps.empty()) p.steps.push_back({Kind::kMultiply, 1});
  for (Attention::ScoreStep& step : p.steps) {
    if (step.kind == Kind::kMultiply || step.kind == Kind::kDivide)
      step.operand = {Shape::Filled(p.batch.rank(), 0)};
    int exponent = 0;
    if (step.kind == Kind::kDivide && std::frexp(step.constant, &exponent) == 0.5F &&
        std::abs(exponent) < 100)
      step = {Kind::kMultiply, 1 / step.constant, step.operand};
  }
  // Single queries that share their keys and values become the rows of one matrix.
  for (int axis = p.batch.rank() - 1; axis >= 0 && p.rows == 1; --axis) {
    if (p.keys.batch[axis] != 0 || p.values.batch[axis] != 0) continue;
    std::swap(p.rows, p.batch[axis]);
    p.queries.row = p.queries.batch[axis];
    p.output.row = p.output.batch[axis];
    for (Attention::ScoreStep& step : p.steps) step.operand.row = step.operand.batch[axis];
  }
  return p;
}

}  // namespace

Attention::Attention(const ThreadPool& pool, const Problem& problem)
    : problem_(Simplified(problem)),
      scoring_(problem.depth, problem.columns),
      mixing_(problem.columns, problem.width),
      packs_(problem_.rows > kMaxDirectRows ||
             !DirectProduct::Suit(1, problem.keys.row, problem.keys.column)),
      // With few rows, reading the keys and values is the cost.
      workers_(WorthwhileThreads(pool, multiply_adds() * (packs_ ? 1 : 4))),
      // The extra line keeps the rows out of each other's cache sets.
      scores_row_((CeilDiv(problem.columns, kLine) | 1) * kLine) {
  const int64_t matrices = problem_.batch.elements();
  parts_ = matrices % workers_ == 0 || matrices >= 4 * workers_ || !packs_ ? 1 : workers_;
  block_rows_ = std::clamp(RoundUp(kBlockFloats / scores_row_, Gemm::kTileRows),
                           4 * Gemm::kTileRows, kMaxBlockRows);
  block_rows_ = std::min(block_rows_, problem_.rows);
  worker_floats_ = block_rows_ * scores_row_;
  if (packs_) {
    worker_floats_ +=
        RoundUp(scoring_.packed_floats(), kLine) + RoundUp(mixing_.packed_floats(), kLine);
  }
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
  float* const scores = scratch;
  const float* keys = operands.keys + p.keys.Start(p.batch, matrix);
  const float* values = operands.values + p.values.Start(p.batch, matrix);
  if (packs_) {
    float* const packed_keys = scores + block_rows_ * scores_row_;
    float* const packed_values = packed_keys + RoundUp(scoring_.packed_floats(), kLine);
    scoring_.Pack(keys, p.keys.row, p.keys.column, 0, p.depth, packed_keys);
    mixing_.Pack(values, p.values.row, 1, 0, p.columns, packed_values);
    keys = packed_keys;
    values = packed_values;
  }
  const auto multiply = [&](const Gemm& gemm, const float* a, int64_t a_row, const float* b,
                            int64_t b_row, int64_t b_column, float* c, int64_t c_row,
                            int64_t rows) {
    if (packs_) {
      gemm.Multiply({a, a_row, b, c, c_row, rows, 0, gemm.panels()});
    } else {
      DirectProduct{a, b, c, rows, gemm.columns(), gemm.depth(), a_row, 1, b_row, b_column, c_row}
          .Run();
    }
  };
  const float* const queries = operands.queries + p.queries.Start(p.batch, matrix);
  float* const output = operands.output + p.output.Start(p.batch, matrix);

  for (int64_t row = first; row < end; row += block_rows_) {
    const int64_t rows = std::min(block_rows_, end - row);
    float sums[kMaxBlockRows];
    multiply(scoring_, queries + row * p.queries.row, p.queries.row, keys, p.keys.row,
             p.keys.column, scores, scores_row_, rows);
    const size_t early = p.steps.size() - p.late_steps;
    const auto apply = [&](size_t i) {
      const MatMul::Matrices& operand = p.steps[i].operand;
      HWY_DYNAMIC_DISPATCH(ApplyStep)(
          p.steps[i], operands.steps[i], operand.Start(p.batch, matrix) + row * operand.row, scores,
          scores_row_, rows, p.columns, i + 1 == early ? sums : nullptr);
    };
    for (size_t i = 0; i < early; ++i) apply(i);
    HWY_DYNAMIC_DISPATCH(Exponentiate)(scores, scores_row_, rows, p.columns, sums);
    // Dividing the output is less work, but a late step may replace a row of NaNs.
    if (p.late_steps > 0)
      HWY_DYNAMIC_DISPATCH(DivideRows)(scores, scores_row_, rows, p.columns, sums);
    for (size_t i = early; i < p.steps.size(); ++i) apply(i);
    multiply(mixing_, scores, scores_row_, values, p.values.row, 1, output + row * p.output.row,
             p.output.row, rows);
    if (p.late_steps > 0) continue;
    HWY_DYNAMIC_DISPATCH(DivideRows)(output + row * p.output.row, p.output.row, rows, p.width,
                                     sums);
  }
}

}  // namespace rillet::cpu
#endif
