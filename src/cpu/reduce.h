// Float32 reductions. Sums are pairwise, so their error grows only with the logarithm of the count.
#pragma once

#include <cstddef>

namespace rillet::cpu {

// The maximum and minimum are NaN if any element is.
enum class Reduction { kSum, kSumOfSquares, kProduct, kMaximum, kMinimum };

// y[row] covers one of `rows` consecutive rows of `n` floats.
void ReduceRows(Reduction reduction, const float* x, size_t rows, size_t n, float* y);

// y[column], for `columns` of them, covers x[row * stride + column] in `rows` rows.
void ReduceColumns(Reduction reduction, const float* x, size_t rows, size_t stride, size_t columns,
                   float* y);

}  // namespace rillet::cpu
