// Float32 products that read their operands where they lie, with no set-up and no scratch memory.
#pragma once

#include <cstdint>

#include "cpu/epilogue.h"

namespace rillet::cpu {

// c = epilogue(a b). It does not block for the caches, so it suits few rows or small matrices.
struct DirectProduct {
  // Either b is dense along its rows, or both operands are dense along the sum.
  static bool Suit(int64_t a_column, int64_t b_row, int64_t b_column) {
    return b_column == 1 || (b_row == 1 && a_column == 1);
  }

  void Run() const;

  const float* a = nullptr;
  const float* b = nullptr;
  float* c = nullptr;
  int64_t rows = 0, columns = 0, depth = 0;
  int64_t a_row = 0, a_column = 1, b_row = 0, b_column = 1, c_row = 0;
  BoundEpilogue epilogue;
};

}  // namespace rillet::cpu
