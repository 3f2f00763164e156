// Matrix products as register tiles, with no set-up.
#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/small_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef RILLET_SMALL_PRODUCT_PANEL
#define RILLET_SMALL_PRODUCT_PANEL
namespace rillet::cpu {
namespace {

// Some columns of one product. The bias and the residual may be null.
struct Panel {
  const float* a;
  const float* b;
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
  hn::Vec<Floats> sums[kRows * kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);

  const float* a = p.a + row * p.a_row;
  const float* b = p.b + column;
  for (int64_t step = 0; step < p.depth; ++step) {
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, a[i / kVectors * p.a_row + step * p.a_column]),
                           load(b + step * p.b_row + i % kVectors * kLanes), sums[i]);
    }
  }

  const float* bias = p.bias;
  const float* residual = p.residual;
  float* c = p.c;
  const int64_t c_row = p.c_row;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int64_t first = column + i % kVectors * kLanes;
    const int64_t at = (row + i / kVectors) * c_row + first;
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
  if constexpr (kRows > 1 && kLanes > 4) {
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
#include "absl/strings/str_cat.h"

namespace rillet::cpu {
namespace {

HWY_EXPORT(MultiplyPanel);

// Packed weights are one dense [k, kPanelWidth] matrix after another, so that they stream from
// memory in order. The last may be narrower.
constexpr int64_t kPanelWidth = 64;

class TiledProduct final : public Contraction {
 public:
  explicit TiledProduct(const Product& product)
      : product_(product),
        panels_(CeilDiv(product.n, kPanelWidth)),
        tasks_(product.batch.elements() * panels_),
        packs_(product.reuses_b) {}

  std::string implementation() const override { return "small"; }

  size_t packed_bytes() const override {
    return packs_ ? product_.k * product_.n * sizeof(float) : 0;
  }
  std::string packed_layout() const override {
    const Product& p = product_;
    return absl::StrCat("panels ", Shape{p.k, p.n, p.b.row, p.b.column});
  }
  void Pack(ThreadPool&, const void* weights, void* packed, void*) const override {
    const Product& p = product_;
    const auto* from = static_cast<const float*>(weights);
    auto* to = static_cast<float*>(packed);
    for (int64_t first = 0; first < p.n; first += kPanelWidth) {
      const int64_t end = std::min(first + kPanelWidth, p.n);
      for (int64_t i = 0; i < p.k; ++i) {
        for (int64_t j = first; j < end; ++j) *to++ = from[i * p.b.row + j * p.b.column];
      }
    }
  }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const double cycles = 4.0 * static_cast<double>(product_.m * product_.k);
    pool.ParallelFor(tasks_, cycles, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) RunPanel(operands, task);
    });
  }

 private:
  void RunPanel(const Operands& operands, int64_t task) const {
    const Product& p = product_;
    Product::Offsets at;
    if (task >= panels_) {
      at = p.Locate(task / panels_);
      task %= panels_;
    }
    const int64_t first = task * kPanelWidth;
    const int64_t columns = std::min(kPanelWidth, p.n - first);
    const Panel panel = {
        .a = static_cast<const float*>(operands.input) + at.a,
        .b = static_cast<const float*>(operands.weights) + at.b + (packs_ ? first * p.k : first),
        .bias = p.epilogue.bias ? operands.bias + first : nullptr,
        .residual = p.epilogue.residual ? operands.residual + at.c + first : nullptr,
        .c = static_cast<float*>(operands.output) + at.c + first,
        .rows = p.m,
        .columns = columns,
        .depth = p.k,
        .a_row = p.a.row,
        .a_column = p.a.column,
        .b_row = packs_ ? columns : p.b.row,
        .c_row = p.c.row};
    HWY_DYNAMIC_DISPATCH(MultiplyPanel)(panel);
    if (p.epilogue.activation == Activation::kNone) return;
    if (columns == p.c.row) return p.epilogue.Activate(panel.c, p.m * columns);
    for (int64_t row = 0; row < p.m; ++row) p.epilogue.Activate(panel.c + row * p.c.row, columns);
  }

  Product product_;
  int64_t panels_;
  int64_t tasks_;
  bool packs_;
};

}  // namespace

std::unique_ptr<Contraction> SmallProduct(const Product& product) {
  return std::make_unique<TiledProduct>(product);
}

}  // namespace rillet::cpu
#endif
