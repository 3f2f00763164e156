// Matrix products as register tiles, with no set-up.
#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/gemm/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/small_matmul.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef RILLET_SMALL_PRODUCT_PANEL
#define RILLET_SMALL_PRODUCT_PANEL
namespace rillet::cpu {
namespace {

// Some columns of one product. The scale, the bias and the residual may be null.
struct Panel {
  const float* a;
  const float* b;
  const float* scale;
  const float* bias;
  const float* residual;
  float* c;
  int64_t rows, columns, depth;
  int64_t a_row, a_column, b_row, c_row;
};

}  // namespace
}  // namespace rillet::cpu
#endif

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// A tile of one vector may be cut short by the panel's edge; wider ones are whole.
template <int kRows, int kVectors>
HWY_NOINLINE void Tile(const Panel& p, int64_t row, int64_t column) {
  const Floats d;
  const size_t live = std::min(p.columns - column, kLanes);
  const auto load = [&](const float* from) HWY_ATTR {
    return kVectors == 1 ? hn::LoadN(d, from, live) : hn::LoadU(d, from);
  };
  // Steps take turns among several sets of sums, if one set is too few to keep a core busy.
  constexpr int kCount = kRows * kVectors;
  constexpr int kSets = std::clamp(8 / kCount, 1, 4);
  hn::Vec<Floats> sums[kSets * kCount];
#pragma GCC unroll 16
  for (auto& sum : sums) sum = hn::Zero(d);

  const float* a = p.a + row * p.a_row;
  const float* b = p.b + column;
  const auto add = [&](int set) HWY_ATTR {
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) {
      auto& sum = sums[set * kCount + i];
      sum = hn::MulAdd(hn::Set(d, a[i / kVectors * p.a_row]), load(b + i % kVectors * kLanes), sum);
    }
    a += p.a_column;
    b += p.b_row;
  };
  int64_t left = p.depth;
  for (; left >= kSets; left -= kSets) {
#pragma GCC unroll 4
    for (int set = 0; set < kSets; ++set) add(set);
  }
  for (; left > 0; --left) add(0);
#pragma GCC unroll 16
  for (int i = kCount; i < kSets * kCount; ++i)
    sums[i % kCount] = hn::Add(sums[i % kCount], sums[i]);

  const float* scale = p.scale;
  const float* bias = p.bias;
  const float* residual = p.residual;
  float* c = p.c;
  const int64_t c_row = p.c_row;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t first = column + i % kVectors * kLanes;
    const int64_t at = (row + i / kVectors) * c_row + first;
    if (scale != nullptr) sums[i] = hn::Mul(sums[i], load(scale + first));
    if (bias != nullptr) sums[i] = hn::Add(sums[i], load(bias + first));
    if (residual != nullptr) sums[i] = hn::Add(sums[i], load(residual + at));
    if constexpr (kVectors == 1) {
      hn::StoreN(sums[i], d, c + at, live);
    } else {
      hn::StoreU(sums[i], d, c + at);
    }
  }
}

template <int kRows>
void Strip(const Panel& p, int64_t row) {
  int64_t column = 0;
  // Sixteen sums need more than the sixteen registers that AVX2 has.
  if constexpr (kRows < 4 || kLanes >= 16) {
    for (; column + 4 * kLanes <= p.columns; column += 4 * kLanes) Tile<kRows, 4>(p, row, column);
  }
  if constexpr (kLanes >= 8) {
    for (; column + 3 * kLanes <= p.columns; column += 3 * kLanes) Tile<kRows, 3>(p, row, column);
  }
  if constexpr (kRows == 1 || kLanes > 4) {
    for (; column + 2 * kLanes <= p.columns; column += 2 * kLanes) Tile<kRows, 2>(p, row, column);
  }
  for (; column < p.columns; column += kLanes) Tile<kRows, 1>(p, row, column);
}

void MultiplyPanel(const Panel& p) {
  int64_t row = 0;
  if constexpr (kLanes > 4) {
    for (; row + 4 <= p.rows; row += 4) Strip<4>(p, row);
  }
  for (; row + 2 <= p.rows; row += 2) Strip<2>(p, row);
  if (row < p.rows) Strip<1>(p, row);
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(MultiplyPanel);

// Of weights that are read as they are.
constexpr int64_t kPanelWidth = 64;

class TiledProduct final : public Contraction {
 public:
  explicit TiledProduct(const MatMul& product)
      : Contraction(product.reuses_b
                        ? PanelPacking({product.k, product.n}, product.b.row, product.b.column)
                        : nullptr),
        product_(product),
        packed_(product.k, product.n),
        width_(product.reuses_b ? packed_.panel_columns() : kPanelWidth),
        panels_(CeilDiv(product.n, width_)),
        tasks_(product.batch.elements() * panels_) {}

  std::string implementation() const override { return "small"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const double cycles = 4.0 * static_cast<double>(product_.m * product_.k);
    pool.ParallelFor(tasks_, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) RunPanel(operands, task);
    });
  }

 private:
  void RunPanel(const Operands& operands, int64_t task) const {
    const MatMul& p = product_;
    int64_t a = 0, b = 0, c = 0;
    if (task >= panels_) {
      a = p.a.Start(p.batch, task / panels_);
      b = p.b.Start(p.batch, task / panels_);
      c = p.c.Start(p.batch, task / panels_);
      task %= panels_;
    }
    const int64_t first = task * width_;
    const int64_t columns = std::min(width_, p.n - first);
    const Panel panel = {
        .a = static_cast<const float*>(operands.input) + a,
        .b = static_cast<const float*>(operands.weights) + b + (p.reuses_b ? first * p.k : first),
        .scale = operands.scale != nullptr ? operands.scale + first : nullptr,
        .bias = p.epilogue.bias ? operands.bias + first : nullptr,
        .residual = p.epilogue.residual ? operands.residual + c + first : nullptr,
        .c = static_cast<float*>(operands.output) + c + first,
        .rows = p.m,
        .columns = columns,
        .depth = p.k,
        .a_row = p.a.row,
        .a_column = p.a.column,
        .b_row = p.reuses_b ? packed_.stored_columns(task) : p.b.row,
        .c_row = p.c.row};
    HWY_DYNAMIC_DISPATCH(MultiplyPanel)(panel);
    if (p.epilogue.activation == Activation::kNone) return;
    if (columns == p.c.row) return p.epilogue.Activate(panel.c, p.m * columns);
    for (int64_t row = 0; row < p.m; ++row) p.epilogue.Activate(panel.c + row * p.c.row, columns);
  }

  MatMul product_;
  Panels packed_;
  int64_t width_;
  int64_t panels_;
  int64_t tasks_;
};

}  // namespace

std::unique_ptr<Contraction> SmallMatMul(const MatMul& product) {
  return std::make_unique<TiledProduct>(product);
}

}  // namespace rillet::cpu
#endif
