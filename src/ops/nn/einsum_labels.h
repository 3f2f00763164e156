// An Einsum's operands as matrices, for the kernels of every device.
#pragma once

#include <optional>

#include "cpu/gemm/matmul.h"
#include "graph/einsum.h"
#include "graph/kernel.h"

namespace rillet::einsum {

Equation EquationOf(const PrepareContext& c);

// Where a tensor's labels lie in memory. Axes of one are left out, so broadcasting needs no more,
// and a repeated label gets the stride of the diagonal.
struct Layout {
  Layout(const Shape& axes, const Shape& shape) {
    const Shape dense = Strides(shape);
    for (int axis = 0; axis < axes.rank(); ++axis) {
      if (shape[axis] == 1) continue;
      if (!Has(axes[axis])) labels.push_back(axes[axis]);
      strides[axes[axis]] += dense[axis];
    }
  }

  bool Has(int64_t label) const { return Contains(labels, label); }

  Shape Where(absl::FunctionRef<bool(int64_t)> wanted) const {
    Shape chosen;
    for (const int64_t label : labels) {
      if (wanted(label)) chosen.push_back(label);
    }
    return chosen;
  }

  // The stride of the group as one axis, if it is one.
  std::optional<int64_t> Merged(const Shape& group, const ByLabel& dims) const {
    for (int i = 1; i < group.rank(); ++i) {
      if (strides[group[i - 1]] != strides[group[i]] * dims[group[i]]) return std::nullopt;
    }
    return group.rank() == 0 ? 1 : strides[group.back()];
  }

  Shape labels;
  ByLabel strides{};
};

// A tensor's labels as a batch of matrices.
struct Grouping {
  Shape batch, rows, columns;
};

// Null unless the layout is already matrices that the fast kernels take.
std::optional<cpu::MatMul::Matrices> AsMatrices(const Layout& layout, const Grouping& groups,
                                                const ByLabel& dims, bool may_be_transposed);

// The labels of output[batch, m, n] = a[batch, m, k] b[batch, k, n]. Those that only one operand
// has, and the output lacks, are in none.
struct ProductLabels {
  ProductLabels(const Layout& a, const Layout& b, const Layout& output);

  Shape batch, m, n, k;
};

}  // namespace rillet::einsum
