// The float32 matrix multiplication under our products, convolutions and attention.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cpu/epilogue.h"

namespace rillet::cpu {

// Multiplies by one [depth, columns] matrix that is packed as panels: dense strips a few vectors
// wide, which the kernel reads in order. The layout depends on the processor.
class Gemm {
 public:
  // c = epilogue(a b), for some rows and the panels [first_panel, end_panel). Pointers are to
  // column 0, and the residual has the layout of c.
  struct Block {
    const float* a = nullptr;
    int64_t a_row = 0;
    const float* packed = nullptr;
    float* c = nullptr;
    int64_t c_row = 0;
    int64_t rows = 0;
    int64_t first_panel = 0;
    int64_t end_panel = 0;
    const float* bias = nullptr;
    const float* residual = nullptr;
    // Whether the weights are not in cache yet, so that they should be fetched ahead of their use.
    bool cold = false;
    // For convolutions: where each row starts in `a`, in place of `a_row`; and where, from there,
    // each of its pieces does. The pieces are of one length.
    const int64_t* row_starts = nullptr;
    std::span<const int64_t> pieces;
  };

  // Blocks with a multiple of this many rows are the quickest.
  static constexpr int64_t kTileRows = 6;

  Gemm(int64_t depth, int64_t columns, const Epilogue& epilogue = {});

  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  int64_t panels() const { return panels_; }
  int64_t panel_columns() const { return panel_columns_; }
  // The columns that a panel has in memory: a whole number of vectors.
  int64_t stored_columns(int64_t panel) const;
  // Where one weight is among the packed ones.
  int64_t Position(int64_t row, int64_t column) const {
    const int64_t within = column % panel_columns_;
    return (column - within) * depth_ + row * stored_columns(column / panel_columns_) + within;
  }
  int64_t packed_floats() const { return depth_ * padded_columns_; }
  const Epilogue& epilogue() const { return epilogue_; }
  std::string layout() const;

  // Packs rows [first_row, end_row), from a matrix that starts at the first of them. `packed` is
  // 64-byte aligned.
  void Pack(const float* from, int64_t row_stride, int64_t column_stride, int64_t first_row,
            int64_t end_row, float* packed) const;
  void Multiply(const Block& block) const { multiply_(*this, block); }

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t padded_columns_;
  int64_t panel_columns_;
  int64_t panels_;
  Epilogue epilogue_;
  void (*multiply_)(const Gemm&, const Block&);
};

// The floats in one of this processor's vectors.
int64_t VectorLanes();

}  // namespace rillet::cpu
