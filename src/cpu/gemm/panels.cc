#include "cpu/gemm/panels.h"

#include <cstring>

#include "base/shape_rules.h"

namespace rillet::cpu {
namespace {

// Copies go a band of rows at a time, so that a transposed matrix is read by whole cache lines.
constexpr int64_t kBandRows = 16;

void CopyFloats(const float* from, int64_t from_step, float* to, int64_t to_step, int64_t count) {
  if (from_step == 1 && to_step == 1) {
    std::memcpy(to, from, count * sizeof(float));
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

class MatrixPacking final : public Packing {
 public:
  MatrixPacking(const Panels& panels, int64_t row_stride, int64_t column_stride)
      : panels_(panels), row_stride_(row_stride), column_stride_(column_stride) {}

  size_t bytes() const override { return panels_.packed_floats() * sizeof(float); }
  std::string layout() const override {
    return "panels" + panels_.layout() + Shape{row_stride_, column_stride_}.ToString();
  }

  void Pack(ThreadPool& pool, const float* weights, float* packed) const override {
    pool.ParallelFor(CeilDiv(panels_.depth(), kBandRows), 2.0 * kBandRows * panels_.columns(),
                     [&](int64_t begin, int64_t end) {
                       for (int64_t row = begin * kBandRows; row < end * kBandRows;
                            row += kBandRows) {
                         panels_.Pack(weights + row * row_stride_, row_stride_, column_stride_, row,
                                      BandEnd(row), packed);
                       }
                     });
  }

  void Unpack(const float* packed, float* weights) const override {
    for (int64_t row = 0; row < panels_.depth(); row += kBandRows) {
      panels_.Unpack(packed, row_stride_, column_stride_, row, BandEnd(row),
                     weights + row * row_stride_);
    }
  }

 private:
  int64_t BandEnd(int64_t row) const { return std::min(row + kBandRows, panels_.depth()); }

  const Panels panels_;
  const int64_t row_stride_;
  const int64_t column_stride_;
};

}  // namespace

Panels::Panels(int64_t depth, int64_t columns) : depth_(depth), columns_(columns) {
  const int64_t lanes = VectorLanes();
  const int64_t vectors = CeilDiv(columns, lanes);
  padded_columns_ = vectors * lanes;
  // Panels of equal width, so that six vectors are three and three, not four and two.
  panels_ = CeilDiv(vectors, PanelVectors());
  panel_columns_ = CeilDiv(vectors, panels_) * lanes;
}

std::string Panels::layout() const {
  return Shape{depth_, columns_, padded_columns_, panel_columns_}.ToString();
}

void Panels::Pack(const float* from, int64_t row_stride, int64_t column_stride, int64_t first_row,
                  int64_t end_row, float* packed) const {
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t column = panel * panel_columns_;
    const int64_t width = stored_columns(panel);
    const int64_t columns = std::min(width, columns_ - column);
    for (int64_t row = first_row; row < end_row; ++row) {
      float* to = packed + column * depth_ + row * width;
      CopyFloats(from + (row - first_row) * row_stride + column * column_stride, column_stride, to,
                 1, columns);
      std::fill(to + columns, to + width, 0.0F);
    }
  }
}

void Panels::Unpack(const float* packed, int64_t row_stride, int64_t column_stride,
                    int64_t first_row, int64_t end_row, float* to) const {
  for (int64_t panel = 0; panel < panels_; ++panel) {
    const int64_t column = panel * panel_columns_;
    const int64_t width = stored_columns(panel);
    for (int64_t row = first_row; row < end_row; ++row) {
      CopyFloats(packed + column * depth_ + row * width, 1,
                 to + (row - first_row) * row_stride + column * column_stride, column_stride,
                 std::min(width, columns_ - column));
    }
  }
}

std::shared_ptr<const Packing> PanelPacking(const Panels& panels, int64_t row_stride,
                                            int64_t column_stride) {
  return std::make_shared<MatrixPacking>(panels, row_stride, column_stride);
}

}  // namespace rillet::cpu
