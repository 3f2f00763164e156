#include "cpu/gemm/matmul.h"

#include <algorithm>

#include "base/dispatch.h"
#include "base/shape_rules.h"
#include "cpu/gemm/panels.h"
#include "cpu/gemm/products.h"

namespace rillet::cpu {
namespace {

// Direct loops, for any dtype and strides.
template <class T>
class PlainProduct final : public Contraction {
 public:
  explicit PlainProduct(const MatMul& product) : product_(product) {}

  std::string implementation() const override { return "plain"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const MatMul& p = product_;
    if (p.n == 0) return;
    const int64_t rows = p.batch.elements() * p.m;
    auto* c = static_cast<T*>(operands.output);
    pool.ParallelFor(rows, static_cast<double>(p.n * (p.k + 1)), [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t matrix = index / p.m, row = index % p.m;
        Row(static_cast<const T*>(operands.input) + p.a.Start(p.batch, matrix) + row * p.a.row,
            static_cast<const T*>(operands.weights) + p.b.Start(p.batch, matrix),
            c + p.c.Start(p.batch, matrix) + row * p.c.row);
      }
    });
    if constexpr (std::is_same_v<T, float>) {
      operands.Bind(p.epilogue).Apply(pool, c, rows, p.n);
    }
  }

 private:
  T Multiply(T a, T b) const {
    if constexpr (kIsComplex<T>) {
      if (product_.a.conjugate) a = std::conj(a);
      if (product_.b.conjugate) b = std::conj(b);
      return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
    } else {
      return a * b;
    }
  }

  // Either way b is read in the order in which it is stored.
  void Row(const T* a, const T* b, T* c) const {
    const int64_t n = product_.n, k = product_.k, a_step = product_.a.column;
    const int64_t b_row = product_.b.row, b_column = product_.b.column;
    if (b_column == 1 && n > 1) {
      std::fill_n(c, n, T());
      for (int64_t i = 0; i < k; ++i) {
        const T factor = a[i * a_step];
        for (int64_t j = 0; j < n; ++j) c[j] += Multiply(factor, b[i * b_row + j]);
      }
      return;
    }
    for (int64_t j = 0; j < n; ++j) {
      T sum = 0;
      for (int64_t i = 0; i < k; ++i) sum += Multiply(a[i * a_step], b[i * b_row + j * b_column]);
      c[j] = sum;
    }
  }

  MatMul product_;
};

// Drops batch axes of one, and turns those that share b into more rows.
void Simplify(MatMul& p) {
  for (int axis = p.batch.rank() - 1; axis >= 0; --axis) {
    if (p.batch[axis] > 1 && p.b.batch[axis] == 0 && p.m == 1) {
      p.a.row = p.a.batch[axis];
      p.c.row = p.c.batch[axis];
    }
    if (p.batch[axis] == 1 || (p.b.batch[axis] == 0 && p.a.batch[axis] == p.m * p.a.row &&
                               p.c.batch[axis] == p.m * p.c.row)) {
      p.m *= p.batch[axis];
      for (Shape* shape : {&p.batch, &p.a.batch, &p.b.batch, &p.c.batch}) shape->Erase(axis);
    }
  }
  // The stride of an axis of one is free, and kernels recognise a dense matrix by its strides.
  const auto tidy = [](MatMul::Matrices& matrices, int64_t rows, int64_t columns) {
    if (columns == 1) matrices.column = 1;
    if (rows == 1) matrices.row = matrices.column == 1 ? columns : 1;
  };
  tidy(p.a, p.m, p.k);
  tidy(p.b, p.k, p.n);
  tidy(p.c, p.m, p.n);
  p.reuses_b = p.reuses_b && p.batch.rank() == 0;
}

// Null for an empty product.
std::unique_ptr<Contraction> FloatProduct(const ThreadPool& pool, MatMul p) {
  // With few rows each weight is used so little that reading it is all the cost.
  constexpr int64_t kFewRows = 4;
  // Setting up tiles costs about as much as this many multiplications.
  constexpr double kLittleWork = 1 << 16;
  const int64_t lanes = VectorLanes();
  const double work = static_cast<double>(p.m) * static_cast<double>(p.k * RoundUp(p.n, lanes));
  if (work == 0 || p.batch.elements() == 0) return nullptr;
  const bool small = p.m <= kFewRows || work <= kLittleWork;
  if (p.reuses_b) return small ? SmallMatMul(p) : PackedMatMul(pool, p);
  // Otherwise packing repays itself, unless it would mostly write padding.
  const bool direct = p.b.column == 1 ? small || p.m <= 2 * kFewRows || 2 * p.n <= lanes
                                      : p.m <= kFewRows || (4 * p.n <= lanes && p.k >= 4 * lanes);
  if (auto kernel = direct ? SmallMatMul(p) : nullptr) return kernel;
  return RepackingMatMul(pool, p);
}

// Signed integers wrap to the same bits as unsigned ones.
DType WithoutSign(DType dtype) {
  switch (dtype) {
    case DType::kInt8:
      return DType::kUInt8;
    case DType::kInt16:
      return DType::kUInt16;
    case DType::kInt32:
      return DType::kUInt32;
    case DType::kInt64:
      return DType::kUInt64;
    default:
      return dtype;
  }
}

}  // namespace

MatMul MatMul::Dense(int64_t m, int64_t n, int64_t k, bool transpose_a, bool transpose_b) {
  return {.m = m,
          .n = n,
          .k = k,
          .a = {.row = transpose_a ? 1 : k, .column = transpose_a ? m : 1},
          .b = {.row = transpose_b ? 1 : n, .column = transpose_b ? k : 1},
          .c = {.row = n}};
}

int64_t MatMul::Matrices::Start(const Shape& all, int64_t index) const {
  int64_t start = 0;
  for (int axis = all.rank() - 1; axis >= 0; index /= all[axis--])
    start += index % all[axis] * batch[axis];
  return start;
}

std::unique_ptr<Contraction> MakeMatMul(const ThreadPool& pool, DType dtype, MatMul product) {
  Simplify(product);
  if (dtype == DType::kFloat32) {
    if (auto fast = FloatProduct(pool, product)) return fast;
  }
  return Dispatch<InexactTypes::With<uint8_t, uint16_t, uint32_t, uint64_t>>(
      WithoutSign(dtype), [&]<class T>() -> std::unique_ptr<Contraction> {
        return std::make_unique<PlainProduct<T>>(product);
      });
}

}  // namespace rillet::cpu
