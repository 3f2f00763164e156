// Matrix products as register tiles, with no set-up.
#include <algorithm>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/gemm/direct.h"
#include "cpu/gemm/panels.h"

namespace rillet::cpu {
namespace {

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
    const BoundEpilogue epilogue = {operands.scale, p.epilogue.bias ? operands.bias : nullptr,
                                    p.epilogue.residual ? operands.residual : nullptr,
                                    p.epilogue.activation, p.epilogue.alpha};
    DirectProduct{
        .a = static_cast<const float*>(operands.input) + a,
        .b = static_cast<const float*>(operands.weights) + b + (p.reuses_b ? first * p.k : first),
        .c = static_cast<float*>(operands.output) + c + first,
        .rows = p.m,
        .columns = columns,
        .depth = p.k,
        .a_row = p.a.row,
        .a_column = p.a.column,
        .b_row = p.reuses_b ? packed_.stored_columns(task) : p.b.row,
        .c_row = p.c.row,
        .epilogue = epilogue.At(c + first, first)}
        .Run();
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
