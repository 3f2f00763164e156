// A batch's items as Eigen matrices. One plain matrix type keeps Eigen's instantiations few.
#pragma once

#include <Eigen/Core>
#include <limits>

#include "ops/linalg/batch.h"  // IWYU pragma: export

namespace rillet {

template <class S>
using Matrix = Eigen::Matrix<S, Eigen::Dynamic, Eigen::Dynamic>;

template <class S>
Matrix<S> ReadMatrix(const BatchItem& item, int input) {
  Matrix<S> transposed(item.columns(input), item.rows(input));
  item.Read(input, transposed.data());
  return transposed.transpose();
}

template <class S>
void WriteMatrix(const BatchItem& item, int output, const Matrix<S>& matrix) {
  const Matrix<S> transposed = matrix.transpose();
  item.Write(output, transposed.data(), transposed.size());
}

template <class S>
Matrix<S> Adjoint(const Matrix<S>& matrix) {
  return matrix.adjoint();
}

template <class S>
Matrix<S> Multiply(const Matrix<S>& a, const Matrix<S>& b) {
  return a * b;
}

inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// `kernel` is a lambda of the form []<class S>(const BatchItem&).
template <class GenericKernel>
Kernel ForEachMatrix(PrepareContext& c, const BatchPlan& plan, GenericKernel kernel) {
  return ForEachMatrix(
      c, plan, [kernel](const BatchItem& item) { kernel.template operator()<double>(item); },
      [kernel](const BatchItem& item) { kernel.template operator()<Complex128>(item); });
}

}  // namespace rillet
