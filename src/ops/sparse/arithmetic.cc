// Arithmetic between a sparse tensor and another, sparse or dense.
#include "ops/sparse/sparse_tensor.h"

namespace rillet {
namespace {

constexpr int64_t kAbsent = -1;

// An index's entry in each of two tensors.
struct Pair {
  int64_t a;
  int64_t b;
};

// Merges the entries of two ordered tensors.
std::vector<Pair> Merge(const SparseTensor& a, const SparseTensor& b) {
  MergeShapes(a.shape(), b.shape(), "the operands' shapes");
  std::vector<Pair> pairs;
  for (int64_t i = 0, j = 0; i < a.count() || j < b.count();) {
    const auto order = i < a.count() && j < b.count() ? Compare(a.index(i), b.index(j))
                                                      : b.count() - j <=> a.count() - i;
    pairs.push_back({std::is_lteq(order) ? i++ : kAbsent, std::is_gteq(order) ? j++ : kAbsent});
  }
  return pairs;
}

// Allocates both outputs, and fills in the indices.
void OutputPairs(RunContext& r, const SparseTensor& a, const SparseTensor& b,
                 const std::vector<Pair>& pairs) {
  auto* out = r.Allocate(0, {std::ssize(pairs), a.rank()}).data<int64_t>();
  for (const Pair& pair : pairs) {
    out = std::ranges::copy(pair.a == kAbsent ? b.index(pair.b) : a.index(pair.a), out).out;
  }
  r.Allocate(1, {std::ssize(pairs)});
}

template <class T>
T ValueOrZero(const SparseTensor& sparse, int64_t entry) {
  return entry == kAbsent ? T() : sparse.values().data<T>()[entry];
}

void Add(RunContext& r) {
  const SparseTensor a(r, 0);
  const SparseTensor b(r, 3);
  RequireRank(r.input(6).shape(), 0, "thresh");
  const double threshold = Dispatch<RealTypes>(
      r.input(6).dtype(), [&]<class T>() { return static_cast<double>(*r.in<T>(6)); });
  std::vector<Pair> pairs = Merge(a, b);
  Dispatch<NumberTypes>(a.values().dtype(), [&]<class T>() {
    const auto sum = [&](const Pair& pair) -> T {
      return ValueOrZero<T>(a, pair.a) + ValueOrZero<T>(b, pair.b);
    };
    // Only true sums are dropped for being small.
    size_t kept = 0;
    for (const Pair& pair : pairs) {
      using Wide = std::conditional_t<kIsComplex<T>, T, double>;
      if (pair.a == kAbsent || pair.b == kAbsent || threshold <= std::abs(Wide(sum(pair)))) {
        pairs[kept++] = pair;
      }
    }
    pairs.resize(kept);
    OutputPairs(r, a, b, pairs);
    std::ranges::transform(pairs, r.out<T>(1), sum);
  });
  OutputShape(r, 2, a.shape());
}

void Extreme(RunContext& r, bool maximum) {
  const SparseTensor a(r, 0);
  const SparseTensor b(r, 3);
  const std::vector<Pair> pairs = Merge(a, b);
  OutputPairs(r, a, b, pairs);
  Dispatch<RealTypes>(a.values().dtype(), [&]<class T>() {
    std::ranges::transform(pairs, r.out<T>(1), [&](const Pair& pair) {
      const T x = ValueOrZero<T>(a, pair.a);
      const T y = ValueOrZero<T>(b, pair.b);
      return std::isnan(y) || (maximum ? x < y : y < x) ? y : x;
    });
  });
}

void Maximum(RunContext& r) { Extreme(r, true); }
void Minimum(RunContext& r) { Extreme(r, false); }

Kernel PrepareDenseAdd(PrepareContext& c) {
  c.SetShape(0, c.shape(3));
  return [](RunContext& r) {
    const SparseTensor a(r, 0);
    const Shape strides =
        Strides(MergeShapes(a.shape(), r.input(3).shape(), "the operands' shapes"));
    a.RequireInBounds();
    CopyElements(r.input(3), 0, r.output(0), 0, r.output(0).size());
    Dispatch<NumberTypes>(a.values().dtype(), [&]<class T>() {
      for (int64_t entry = 0; entry < a.count(); ++entry) {
        r.out<T>(0)[Offset(a.index(entry), strides)] += r.in<T>(1)[entry];
      }
    });
  };
}

template <class T>
T ConjugateIf(bool conjugate, T value) {
  if constexpr (kIsComplex<T>) {
    if (conjugate) return std::conj(value);
  }
  return value;
}

Kernel PrepareMatMul(PrepareContext& c) {
  const Shape a_shape = ShapeFromTensor(c.value(2));
  const Shape& b_shape = c.shape(3);
  RequireRank(a_shape, 2, "a");
  RequireRank(b_shape, 2, "b");
  const bool adjoint_a = c.attr("adjoint_a").AsBool();
  const bool adjoint_b = c.attr("adjoint_b").AsBool();
  const int64_t depth = MergeDims(a_shape[!adjoint_a], b_shape[adjoint_b], "the inner dimensions");
  const int64_t columns = b_shape[!adjoint_b];
  c.SetShape(0, {a_shape[adjoint_a], columns});
  return [=](RunContext& r) {
    const SparseTensor a(r, 0);
    a.RequireInBounds();
    ZeroElements(r.output(0), 0, r.output(0).size());
    Dispatch<InexactTypes::With<int32_t>>(a.values().dtype(), [&]<class T>() {
      const int64_t step = adjoint_b ? depth : 1;
      for (int64_t entry = 0; entry < a.count(); ++entry) {
        const T value = ConjugateIf(adjoint_a, r.in<T>(1)[entry]);
        const T* b = r.in<T>(3) + a.index(entry)[!adjoint_a] * (adjoint_b ? 1 : columns);
        T* out = r.out<T>(0) + a.index(entry)[adjoint_a] * columns;
        for (int64_t i = 0; i < columns; ++i) out[i] += value * ConjugateIf(adjoint_b, b[i * step]);
      }
    });
  };
}

enum class Operation { kAdd, kMultiply, kDivide };

template <class T>
T Apply(Operation operation, T x, T y) {
  if (operation == Operation::kAdd) return x + y;
  // In 64 bits, small unsigned types do not overflow an int.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (operation == Operation::kMultiply) return static_cast<Wide>(x) * static_cast<Wide>(y);
  // TensorFlow refuses this for floats too.
  Require(y != T(), "division by zero");
  if constexpr (std::is_integral_v<T>) {
    // Dividing the lowest number by -1 would trap.
    if (std::is_signed_v<T> && y == static_cast<T>(-1)) return 0 - x;
  }
  return x / y;
}

// The dense operand broadcasts to the sparse one, and only the sparse one's entries are computed.
void Elementwise(RunContext& r, Operation operation) {
  const SparseTensor sparse(r, 0);
  const Shape& dense = r.input(3).shape();
  Require(BroadcastShapes(sparse.shape(), dense) == sparse.shape(), "dense shape ", dense,
          " does not broadcast to sparse shape ", sparse.shape());
  sparse.RequireInBounds();
  Shape strides = Strides(dense);
  for (int axis = 0; axis < dense.rank(); ++axis) strides[axis] *= dense[axis] == 1 ? 0 : 1;
  Tensor& output = r.Allocate(0, {sparse.count()});
  for (int64_t entry = 0; entry < sparse.count(); ++entry) {
    CopyElements(r.input(3), Offset(sparse.index(entry).last(dense.rank()), strides), output, entry,
                 1);
  }
  Dispatch<NumberTypes>(output.dtype(), [&]<class T>() {
    T* out = output.data<T>();
    for (int64_t i = 0; i < sparse.count(); ++i) out[i] = Apply(operation, r.in<T>(1)[i], out[i]);
  });
}

template <Operation kOperation>
Kernel PrepareElementwise(PrepareContext&) {
  return [](RunContext& r) { Elementwise(r, kOperation); };
}

constexpr const char* kElementwiseArgs =
    "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> output: T";
constexpr const char* kExtremeArgs =
    "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64 "
    "-> output_indices: int64, output_values: T";
constexpr unsigned kTraits = kAnyShape | kWidensHalf;

const OpRegistration kOps = {
    {"SparseAdd",
     "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: "
     "int64, "
     "thresh: Treal -> sum_indices: int64, sum_values: T, sum_shape: int64",
     "T: type; Treal: type", Runs<Add>, kTraits},
    {"SparseSparseMaximum", kExtremeArgs, "T: type", Runs<Maximum>, kTraits},
    {"SparseSparseMinimum", kExtremeArgs, "T: type", Runs<Minimum>, kTraits},
    {"SparseTensorDenseAdd",
     "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T -> output: T",
     "T: type; Tindices: type", PrepareDenseAdd, kPartialShapes | kWidensHalf},
    {"SparseTensorDenseMatMul",
     "a_indices: Tindices, a_values: T, a_shape: host int64, b: T -> product: T",
     "T: type; Tindices: type = int64; adjoint_a: bool = false; adjoint_b: bool = false",
     PrepareMatMul, kPartialShapes | kWidensHalf},
    {"SparseDenseCwiseAdd", kElementwiseArgs, "T: type", PrepareElementwise<Operation::kAdd>,
     kTraits},
    {"SparseDenseCwiseMul", kElementwiseArgs, "T: type", PrepareElementwise<Operation::kMultiply>,
     kTraits},
    {"SparseDenseCwiseDiv", kElementwiseArgs, "T: type", PrepareElementwise<Operation::kDivide>,
     kTraits},
};

}  // namespace
}  // namespace rillet
