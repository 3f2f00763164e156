#include "cpu/gemm/products.h"

#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/caches.h"
#include "cpu/copy/strided_copy.h"
#include "cpu/gemm/blocking.h"
#include "cpu/gemm/direct.h"
#include "cpu/gemm/gemm.h"
#include "cpu/share_work.h"

namespace rillet::cpu {
namespace {

constexpr int64_t kLine = 16;

std::shared_ptr<const Packing> PackingOf(const MatMul& p) {
  return PanelPacking({p.k, p.n}, p.b.row, p.b.column);
}

// The floats that DenseRows() needs for this many rows.
int64_t RoomForRows(const MatMul& p, int64_t rows) {
  return p.a.column == 1 ? 0 : RoundUp(rows * p.k, kLine);
}

// Points a block at its rows of a, or at a copy of them if they are not dense.
void DenseRows(const MatMul& p, const float* first, float* room, Gemm::Block& block) {
  block.a = p.a.column == 1 ? first : room;
  block.a_row = p.a.column == 1 ? p.a.row : p.k;
  if (p.a.column == 1) return;
  StridedCopy(sizeof(float), {block.rows, p.k}, {p.a.row, p.a.column}, {p.k, 1}).Run(first, room);
}

class Small final : public Contraction {
 public:
  explicit Small(const MatMul& p)
      : Contraction(p.reuses_b ? PackingOf(p) : nullptr),
        product_(p),
        packed_(p.k, p.n),
        width_(p.reuses_b ? packed_.panel_columns() : kStripColumns),
        strips_(CeilDiv(p.n, width_)),
        per_matrix_(strips_ * CeilDiv(p.m, kBandRows)),
        tasks_(p.batch.elements() * per_matrix_),
        cycles_(4.0 * static_cast<double>(std::min(p.m, kBandRows) * p.k)) {}

  std::string implementation() const override { return "small"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    pool.ParallelFor(tasks_, cycles_, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) RunTask(operands, task);
    });
  }

 private:
  // Of weights that are read as they are.
  static constexpr int64_t kStripColumns = 64;
  static constexpr int64_t kBandRows = 64;

  void RunTask(const Operands& operands, int64_t strip) const {
    const MatMul& p = product_;
    int64_t a = 0, b = 0, c = 0, row = 0;
    // The smallest products would notice the divisions.
    if (strip >= strips_) {
      const int64_t matrix = strip / per_matrix_;
      row = strip % per_matrix_ / strips_ * kBandRows;
      a = p.a.Start(p.batch, matrix) + row * p.a.row;
      b = p.b.Start(p.batch, matrix);
      c = p.c.Start(p.batch, matrix) + row * p.c.row;
      strip %= strips_;
    }
    const int64_t first = strip * width_;
    DirectProduct{.a = static_cast<const float*>(operands.input) + a,
                  .b = static_cast<const float*>(operands.weights) + b +
                       first * (p.reuses_b ? p.k : p.b.column),
                  .c = static_cast<float*>(operands.output) + c + first,
                  .rows = std::min(kBandRows, p.m - row),
                  .columns = std::min(width_, p.n - first),
                  .depth = p.k,
                  .a_row = p.a.row,
                  .a_column = p.a.column,
                  .b_row = p.reuses_b ? packed_.stored_columns(strip) : p.b.row,
                  .b_column = p.reuses_b ? 1 : p.b.column,
                  .c_row = p.c.row,
                  .epilogue = operands.Bind(p.epilogue).At(c + first, first)}
        .Run();
  }

  const MatMul product_;
  const Panels packed_;
  const int64_t width_, strips_, per_matrix_, tasks_;
  const double cycles_;
};

class Packed final : public Contraction {
 public:
  Packed(const ThreadPool& pool, const MatMul& p)
      : Contraction(PackingOf(p)),
        product_(p),
        gemm_(p.k, p.n),
        blocking_(pool, gemm_, p.m, p.k),
        worker_floats_(RoomForRows(p, blocking_.block_rows())) {}

  std::string implementation() const override { return "packed"; }
  size_t scratch_bytes() const override {
    return blocking_.workers() * worker_floats_ * sizeof(float);
  }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const MatMul& p = product_;
    const Gemm::Block whole = {.packed = static_cast<const float*>(operands.weights),
                               .c = static_cast<float*>(operands.output),
                               .c_row = p.c.row,
                               .epilogue = operands.Bind(p.epilogue)};
    ShareWork(pool, blocking_.workers(), blocking_.blocks(), [&](int64_t index, int worker) {
      Gemm::Block block = blocking_.Cut(whole, index);
      DenseRows(p, static_cast<const float*>(operands.input) + blocking_.first_row(index) * p.a.row,
                static_cast<float*>(scratch) + worker * worker_floats_, block);
      gemm_.Multiply(block);
    });
  }

 private:
  const MatMul product_;
  const Gemm gemm_;
  const Blocking blocking_;
  const int64_t worker_floats_;
};

class Repacking final : public Contraction {
 public:
  Repacking(const ThreadPool& pool, const MatMul& p)
      : product_(p),
        panels_(p.k, p.n),
        workers_(WorthwhileThreads(pool, static_cast<double>(p.batch.elements() * p.m) *
                                             static_cast<double>(panels_.packed_floats()))) {
    // Each block of rows packs b again, so they are large.
    const int64_t fitting = Caches::OfThisProcessor().second / 8 / p.k;
    row_blocks_ = CeilDiv(p.m, std::clamp<int64_t>(fitting, 256, 1024));
    const int64_t blocks = p.batch.elements() * row_blocks_;
    if (blocks % workers_ != 0 && blocks < 4 * workers_) {
      if (panels_.panels() % workers_ == 0 || panels_.panels() >= 4 * workers_) {
        column_blocks_ = workers_;
      } else {
        row_blocks_ = std::min(RoundUp(row_blocks_, workers_), p.m);
      }
    }
    panel_floats_ = RoundUp(p.k * panels_.panel_columns(), kLine);
    worker_floats_ = panel_floats_ + RoomForRows(p, CeilDiv(p.m, row_blocks_));
  }

  std::string implementation() const override { return "repacking"; }
  size_t scratch_bytes() const override { return workers_ * worker_floats_ * sizeof(float); }

  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    ShareWork(pool, workers_, product_.batch.elements() * row_blocks_ * column_blocks_,
              [&](int64_t index, int worker) {
                RunBlock(operands, index, static_cast<float*>(scratch) + worker * worker_floats_);
              });
  }

 private:
  void RunBlock(const Operands& operands, int64_t index, float* room) const {
    const MatMul& p = product_;
    const int64_t part = index % column_blocks_, band = index / column_blocks_ % row_blocks_;
    const int64_t matrix = index / column_blocks_ / row_blocks_;
    const int64_t row = p.m * band / row_blocks_;
    const auto* a = static_cast<const float*>(operands.input) + p.a.Start(p.batch, matrix);
    const auto* b = static_cast<const float*>(operands.weights) + p.b.Start(p.batch, matrix);
    const int64_t at = p.c.Start(p.batch, matrix) + row * p.c.row;
    Gemm::Block block = {.packed = room,
                         .c_row = p.c.row,
                         .rows = p.m * (band + 1) / row_blocks_ - row,
                         .end_panel = 1};
    DenseRows(p, a + row * p.a.row, room + panel_floats_, block);
    const int64_t end = panels_.panels() * (part + 1) / column_blocks_;
    for (int64_t panel = panels_.panels() * part / column_blocks_; panel < end; ++panel) {
      const int64_t column = panel * panels_.panel_columns();
      const Gemm gemm(p.k, std::min(panels_.panel_columns(), p.n - column));
      gemm.Pack(b + column * p.b.column, p.b.row, p.b.column, 0, p.k, room);
      block.c = static_cast<float*>(operands.output) + at + column;
      block.epilogue = operands.Bind(p.epilogue).At(at + column, column);
      gemm.Multiply(block);
    }
  }

  const MatMul product_;
  const Panels panels_;
  const int workers_;
  int64_t row_blocks_, column_blocks_ = 1;
  // Of one worker's scratch memory.
  int64_t panel_floats_, worker_floats_;
};

}  // namespace

std::unique_ptr<Contraction> SmallMatMul(const MatMul& p) {
  if (!p.reuses_b && !DirectProduct::Suit(p.a.column, p.b.row, p.b.column)) return nullptr;
  return std::make_unique<Small>(p);
}

std::unique_ptr<Contraction> PackedMatMul(const ThreadPool& pool, const MatMul& product) {
  return std::make_unique<Packed>(pool, product);
}

std::unique_ptr<Contraction> RepackingMatMul(const ThreadPool& pool, const MatMul& product) {
  return std::make_unique<Repacking>(pool, product);
}

}  // namespace rillet::cpu
