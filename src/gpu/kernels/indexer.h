#pragma once

#include <cstdint>

#include "gpu/abi/operations.h"
#include "gpu/kernels/portable.h"

namespace rillet::gpu {

// Returns n / divisor and leaves the remainder in n. Neither is negative. A GPU divides 32-bit
// numbers several times quicker than 64-bit ones.
RILLET_PORTABLE int64_t TakeQuotient(int64_t& n, int64_t divisor) {
  const int64_t quotient = ((n | divisor) >> 32) == 0
                               ? static_cast<uint32_t>(n) / static_cast<uint32_t>(divisor)
                               : n / divisor;
  n -= quotient * divisor;
  return quotient;
}

// Maps the row-major number of an element of a box to its offset in a strided layout. Axes that
// continue each other are joined, so a dense layout or a scalar costs no division.
struct Indexer {
  // Innermost first. The outermost axis needs no size.
  int rank = 0;
  int64_t dims[kMaxAxes] = {};
  int64_t strides[kMaxAxes] = {};

  static Indexer Of(int box_rank, const int64_t* box_dims, const int64_t* box_strides) {
    Indexer made;
    for (int axis = box_rank - 1; axis >= 0; --axis) {
      if (box_dims[axis] == 1) continue;
      const int last = made.rank - 1;
      if (last >= 0 && box_strides[axis] == made.dims[last] * made.strides[last]) {
        made.dims[last] *= box_dims[axis];
      } else {
        made.dims[made.rank] = box_dims[axis];
        made.strides[made.rank++] = box_strides[axis];
      }
    }
    return made;
  }

  RILLET_PORTABLE int64_t operator()(int64_t element) const {
    int64_t offset = 0;
    int axis = 0;
    for (; axis + 1 < rank; ++axis) {
      const int64_t outer = TakeQuotient(element, dims[axis]);
      offset += element * strides[axis];
      element = outer;
    }
    return offset + element * strides[axis];
  }

  bool operator==(const Indexer&) const = default;
};

inline int64_t BoxSize(int rank, const int64_t* dims) {
  int64_t size = 1;
  for (int axis = 0; axis < rank; ++axis) size *= dims[axis];
  return size;
}

// Where one matrix of a batch of two axes starts.
RILLET_PORTABLE int64_t MatrixStart(const Matrices& matrices, const int64_t (&batch)[2],
                                    int64_t number) {
  const int64_t outer = TakeQuotient(number, batch[1]);
  return outer * matrices.batch[0] + number * matrices.batch[1];
}

}  // namespace rillet::gpu
