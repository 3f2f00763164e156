// Dimensions that are divided into blocks, padded or cropped. Unknown ones stay unknown.
#pragma once

#include "ops/op_support.h"

namespace rillet {

inline int64_t DivideDim(int64_t dim, int64_t divisor, std::string_view what) {
  if (dim < 0) return kUnknownDim;
  Require(dim % divisor == 0, what, " ", dim, " is not a multiple of ", divisor);
  return dim / divisor;
}

// How much is added to, or cut from, both ends of each axis.
struct Margins {
  // `table` has a row for each of `rank` axes, and `what` names it in errors.
  Margins(const Tensor& table, int rank, std::string_view what) {
    Require(table.shape() == Shape{rank, 2}, what, " must have shape ", Shape{rank, 2},
            ", but have shape ", table.shape());
    for (int axis = 0; axis < rank; ++axis) {
      before.push_back(IntAt(table, 2 * axis));
      after.push_back(IntAt(table, 2 * axis + 1));
      Require(before[axis] >= 0 && after[axis] >= 0, what, " must not be negative, but are ",
              before[axis], " and ", after[axis]);
    }
  }

  int64_t Widen(int axis, int64_t dim) const { return AddDims(dim, both(axis)); }
  int64_t Narrow(int axis, int64_t dim) const {
    if (dim < 0) return kUnknownDim;
    Require(both(axis) <= dim, "cannot cut ", before[axis], " and ", after[axis],
            " from a dimension of ", dim);
    return dim - both(axis);
  }
  int64_t both(int axis) const { return AddDims(before[axis], after[axis]); }

  Shape before;
  Shape after;
};

}  // namespace rillet
