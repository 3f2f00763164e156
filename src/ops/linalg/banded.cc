// Matrices that are given by a few diagonals, and the cross product.
#include <algorithm>
#include <limits>

#include "ops/linalg/batch.h"
#include "ops/math/scalar_math.h"

namespace rillet {
namespace {

template <class S>
std::vector<S> ReadAll(const BatchItem& item, int input) {
  std::vector<S> elements(item.rows(input) * item.columns(input));
  item.Read(input, elements.data());
  return elements;
}

// Row `to` of x, which is `width` wide, loses `factor` times row `from`.
template <class S>
void SubtractRow(std::vector<S>& x, int64_t width, int64_t to, S factor, int64_t from) {
  for (int64_t i = 0; i < width; ++i) x[to * width + i] -= factor * x[from * width + i];
}

template <class S>
void DivideRow(std::vector<S>& x, int64_t width, int64_t row, S divisor) {
  for (int64_t i = 0; i < width; ++i) x[row * width + i] /= divisor;
}

// Gaussian elimination. A singular matrix gives NaN throughout.
template <class S>
void SolveTridiagonal(const BatchItem& item, bool pivots) {
  const int64_t n = item.rows(1);
  const int64_t width = item.columns(1);
  const std::vector<S> diagonals = ReadAll<S>(item, 0);
  std::vector<S> x = ReadAll<S>(item, 1);
  const auto above = [&](int64_t row) { return row + 1 < n ? diagonals[row] : S(0); };
  // Each row of the upper factor from its diagonal on. Swapping rows fills the third place.
  std::vector<std::array<S, 3>> upper(n);
  upper[0] = {diagonals[n], above(0), 0};
  for (int64_t row = 0; row + 1 < n; ++row) {
    std::array<S, 3> next = {diagonals[2 * n + row + 1], diagonals[n + row + 1], above(row + 1)};
    if (pivots && std::abs(next[0]) > std::abs(upper[row][0])) {
      std::swap(next, upper[row]);
      std::swap_ranges(&x[row * width], &x[(row + 1) * width], &x[(row + 1) * width]);
    }
    const S factor = next[0] / upper[row][0];
    upper[row + 1] = {next[1] - factor * upper[row][1], next[2] - factor * upper[row][2], 0};
    SubtractRow(x, width, row + 1, factor, row);
  }
  for (int64_t row = n - 1; row >= 0; --row) {
    if (upper[row][0] == S(0)) {
      std::ranges::fill(x, std::numeric_limits<double>::quiet_NaN());
      break;
    }
    for (int step = 1; step < 3 && row + step < n; ++step) {
      SubtractRow(x, width, row, upper[row][step], row + step);
    }
    DivideRow(x, width, row, upper[row][0]);
  }
  item.Write(0, x.data(), std::ssize(x));
}

Kernel PrepareTridiagonalSolve(PrepareContext& c) {
  if (c.attr("perturb_singular").AsBool()) {
    Fail(Code::kUnimplemented, "perturb_singular is not supported");
  }
  const MatrixSize diagonals = SizeOfMatrices(c, 0);
  const MatrixSize rhs = SizeOfMatrices(c, 1);
  Require(diagonals.rows == 3 && diagonals.columns == rhs.rows, "expected 3 diagonals of length ",
          rhs.rows, ", but got shape ", c.shape(0));
  const bool pivots = c.attr("partial_pivoting").AsBool();
  return ForEachMatrix(
      c, {.inputs = 2, .results = {{rhs.rows, rhs.columns}}},
      [pivots](const BatchItem& item) { SolveTridiagonal<double>(item, pivots); },
      [pivots](const BatchItem& item) { SolveTridiagonal<Complex128>(item, pivots); });
}

// An element is stored in the column with the number of its row.
template <class S>
void SolveBanded(const BatchItem& item, bool lower, bool adjoint) {
  const int64_t count = item.rows(0);
  const int64_t n = item.rows(1);
  const int64_t width = item.columns(1);
  const std::vector<S> bands = ReadAll<S>(item, 0);
  std::vector<S> x = ReadAll<S>(item, 1);
  const auto at = [&](int64_t row, int64_t column) {
    if (adjoint) std::swap(row, column);
    const S element = bands[((lower ? 0 : count - 1) + row - column) * n + row];
    return adjoint ? Conjugate(element) : element;
  };
  const int64_t direction = lower != adjoint ? 1 : -1;
  for (int64_t done = 0; done < n; ++done) {
    const int64_t row = direction > 0 ? done : n - 1 - done;
    for (int64_t back = 1; back < count && back <= done; ++back) {
      SubtractRow(x, width, row, at(row, row - direction * back), row - direction * back);
    }
    DivideRow(x, width, row, at(row, row));
  }
  item.Write(0, x.data(), std::ssize(x));
}

Kernel PrepareBandedSolve(PrepareContext& c) {
  const MatrixSize bands = SizeOfMatrices(c, 0);
  const MatrixSize rhs = SizeOfMatrices(c, 1);
  Require(bands.rows > 0 && bands.columns == rhs.rows, "expected bands of length ", rhs.rows,
          ", but got shape ", c.shape(0));
  const bool lower = c.attr("lower").AsBool();
  const bool adjoint = c.attr("adjoint").AsBool();
  return ForEachMatrix(
      c, {.inputs = 2, .broadcasts = true, .results = {{rhs.rows, rhs.columns}}},
      [=](const BatchItem& item) { SolveBanded<double>(item, lower, adjoint); },
      [=](const BatchItem& item) { SolveBanded<Complex128>(item, lower, adjoint); });
}

Kernel PrepareTridiagonalMatMul(PrepareContext& c) {
  const MatrixSize rhs = SizeOfMatrices(c, 3);
  Shape diagonal = c.shape(3).Slice(0, c.shape(3).rank() - 2);
  diagonal.Append({1, rhs.rows});
  for (int i = 0; i < 3; ++i) {
    MergeShapes(c.shape(i), diagonal, "the shapes that a diagonal has and needs");
  }
  c.SetShape(0, c.shape(3));
  return Dispatch<InexactTypes>(c.dtype(0), [rhs]<class T>() -> Kernel {
    return [n = rhs.rows, width = rhs.columns](RunContext& r) {
      const T* x = r.in<T>(3);
      for (int64_t row = 0; row < r.input(0).size(); ++row) {
        const bool has_next = (row + 1) % n != 0;
        const bool has_previous = row % n != 0;
        for (int64_t i = row * width; i < (row + 1) * width; ++i) {
          T sum = r.in<T>(1)[row] * x[i];
          if (has_next) sum += r.in<T>(0)[row] * x[i + width];
          if (has_previous) sum += r.in<T>(2)[row] * x[i - width];
          r.out<T>(0)[i] = sum;
        }
      }
    };
  });
}

template <class T>
void Cross(RunContext& r) {
  for (int64_t first = 0; first < r.output(0).size(); first += 3) {
    const T* a = r.in<T>(0) + first;
    const T* b = r.in<T>(1) + first;
    T* product = r.out<T>(0) + first;
    product[0] = a[1] * b[2] - a[2] * b[1];
    product[1] = a[2] * b[0] - a[0] * b[2];
    product[2] = a[0] * b[1] - a[1] * b[0];
  }
}

Kernel PrepareCross(PrepareContext& c) {
  const Shape shape = MergeShapes(c.shape(0), c.shape(1), "shapes");
  RequireMinRank(shape, 1, "a");
  if (shape.back() != 3) Fail(Code::kFailedPrecondition, "the last axis of ", shape, " must be 3");
  c.SetShape(0, shape);
  return Dispatch<RealTypes>(c.dtype(0), []<class T>() { return &Cross<T>; });
}

const OpRegistration kOps = {
    {"TridiagonalSolve", "diagonals: T, rhs: T -> output: T",
     "partial_pivoting: bool = true; perturb_singular: bool = false; T: type",
     PrepareTridiagonalSolve},
    {"TridiagonalMatMul", "superdiag: T, maindiag: T, subdiag: T, rhs: T -> output: T", "T: type",
     PrepareTridiagonalMatMul},
    {"BandedTriangularSolve", "matrix: T, rhs: T -> output: T",
     "lower: bool = true; adjoint: bool = false; T: type", PrepareBandedSolve, kWidensHalf},
    {"Cross", "a: T, b: T -> product: T", "T: type", PrepareCross, kWidensHalf},
};

}  // namespace
}  // namespace rillet
