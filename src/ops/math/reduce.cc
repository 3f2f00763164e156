// Reductions over any set of axes.
#include "cpu/reduce.h"

#include <algorithm>
#include <vector>

#include "ops/math/bias_format.h"
#include "ops/math/broadcast.h"
#include "ops/math/folds.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

// What is done to each total at the end.
enum class Finish { kNothing, kMean, kRoot, kHalf };

struct SquaresFold : SumFold {
  template <class T>
  static T Step(T total, T x) {
    return total + x * Conjugate(x);
  }
};

struct AllFold : MinimumFold {
  using List = Types<bool>;
};

struct AnyFold : MaximumFold {
  using List = Types<bool>;
};

template <class T, class Total>
void FinishAll(Finish finish, const Total* totals, int64_t count, T* y, int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    Total total = totals[i];
    if constexpr (std::is_integral_v<T>) {
      if (finish == Finish::kMean && count > 0) total /= static_cast<Total>(count);
      if (finish == Finish::kRoot) total = FloatToInt<int64_t>(std::sqrt(static_cast<T>(total)));
    } else {
      if (finish == Finish::kMean && (count > 0 || !kIsComplex<T>))
        total /= static_cast<double>(count);
      if (finish == Finish::kRoot) total = std::sqrt(total);
      if (finish == Finish::kHalf) total /= 2;
    }
    y[i] = static_cast<T>(total);
  }
}

// Reduces the middle axis of [outer, count, inner].
struct Pass {
  int64_t outer;
  int64_t count;
  int64_t inner;
  // The axis is cut into this many pieces, whose results the next pass reduces. That gives threads
  // work when there are few outputs, and it never depends on how many threads there are.
  int64_t parts = 1;

  int64_t results() const { return outer * parts * inner; }
};

constexpr int64_t kColumnsPerTask = 512;

void RunPass(const Pass& pass, cpu::Reduction reduction, const float* x, float* y,
             ThreadPool& pool) {
  const auto [outer, count, inner, parts] = pass;
  if (inner == 1 && parts == 1) {
    pool.ParallelFor(outer, 10 + 0.25 * count, [&](int64_t begin, int64_t end) {
      cpu::ReduceRows(reduction, x + begin * pass.count, end - begin, pass.count, y + begin);
    });
    return;
  }
  const int64_t strips = CeilDiv(inner, kColumnsPerTask);
  const double cost = 0.25 * count / parts * std::min(inner, kColumnsPerTask);
  pool.ParallelFor(outer * parts * strips, 20 + cost, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t piece = task / strips;
      const int64_t column = task % strips * kColumnsPerTask;
      const int64_t part = piece % pass.parts;
      const int64_t first = pass.count * part / pass.parts;
      const int64_t rows = pass.count * (part + 1) / pass.parts - first;
      const float* from = x + (piece / pass.parts * pass.count + first) * pass.inner + column;
      float* to = y + piece * pass.inner + column;
      if (pass.inner == 1) {
        cpu::ReduceRows(reduction, from, 1, rows, to);
      } else {
        cpu::ReduceColumns(reduction, from, rows, pass.inner,
                           std::min(kColumnsPerTask, pass.inner - column), to);
      }
    }
  });
}

// One pass for each group of reduced axes, from the last to the first.
std::vector<Pass> PlanPasses(const Broadcast& walk) {
  constexpr int64_t kParts = 8;
  std::vector<Pass> passes;
  int64_t inner = 1;
  for (int axis = walk.dims().rank() - 1; axis >= 0; --axis) {
    int64_t count = walk.dims()[axis];
    if (walk.stride(0, axis) != 0) {
      inner *= count;
      continue;
    }
    const int64_t outer = walk.dims().Product(0, axis);
    if (outer * CeilDiv(inner, kColumnsPerTask) < kParts && count * inner >= 1 << 16) {
      passes.push_back({outer, count, inner, kParts});
      count = kParts;
    }
    passes.push_back({outer, count, inner});
  }
  if (passes.empty()) passes.push_back({1, 1, inner});
  return passes;
}

Kernel ReduceFloats(PrepareContext& c, const Broadcast& walk, int64_t count,
                    cpu::Reduction reduction, Finish finish) {
  std::vector<Pass> passes = PlanPasses(walk);
  // Results only shrink, so passes take turns with two buffers.
  const int64_t first_buffer = passes.size() > 1 ? passes[0].results() : 0;
  const int64_t second_buffer = passes.size() > 2 ? passes[1].results() : 0;
  c.ReserveScratch((first_buffer + second_buffer) * sizeof(float));
  return [=, passes = std::move(passes)](RunContext& r) {
    const float* from = r.in<float>(0);
    auto* y = r.out<float>(0);
    for (size_t i = 0; i < passes.size(); ++i) {
      float* to = i + 1 == passes.size() ? y : r.scratch<float>() + i % 2 * first_buffer;
      const bool squared = i > 0 && reduction == cpu::Reduction::kSumOfSquares;
      RunPass(passes[i], squared ? cpu::Reduction::kSum : reduction, from, to, r.pool());
      from = to;
    }
    if (finish != Finish::kNothing) FinishAll(finish, y, count, y, r.output(0).size());
  };
}

// A reduction of one dtype, which keeps its totals in the widest type of that kind.
struct Reducer {
  void (*start)(void* totals, int64_t size);
  // Folds `size` elements into as many totals, or all into the first.
  void (*absorb)(const void* x, void* totals, int64_t size, bool into_one);
  void (*finish)(Finish finish, const void* totals, int64_t count, void* y, int64_t size);
  size_t total_bytes;
};

template <class Fold, class T>
void Start(void* totals, int64_t size) {
  std::fill_n(static_cast<Widest<T>*>(totals), size, Widest<T>(Fold::template kIdentity<T>));
}

template <class Fold, class T>
void Absorb(const void* from, void* to, int64_t size, bool into_one) {
  using Total = Widest<T>;
  const auto* x = static_cast<const T*>(from);
  auto* totals = static_cast<Total*>(to);
  if (into_one) {
    Total total = *totals;
    for (int64_t i = 0; i < size; ++i) total = Fold::Step(total, static_cast<Total>(x[i]));
    *totals = total;
  } else {
    for (int64_t i = 0; i < size; ++i) totals[i] = Fold::Step(totals[i], static_cast<Total>(x[i]));
  }
}

template <class T>
void FinishTotals(Finish finish, const void* totals, int64_t count, void* y, int64_t size) {
  FinishAll(finish, static_cast<const Widest<T>*>(totals), count, static_cast<T*>(y), size);
}

template <class Fold>
Reducer ReducerOf(DType dtype) {
  return Dispatch<typename Fold::List>(dtype, []<class T>() {
    return Reducer{Start<Fold, T>, Absorb<Fold, T>, FinishTotals<T>, sizeof(Widest<T>)};
  });
}

// `kept` is the input's shape with 1 for each axis that is reduced.
Kernel Reduce(PrepareContext& c, const Shape& kept, const Reducer& reducer,
              cpu::Reduction reduction, Finish finish) {
  if (c.shapes_only() || kept.elements() == 0) return {};
  const int64_t size = c.shape(0).elements();
  const int64_t results = kept.elements();
  const int64_t count = size / results;
  const Broadcast walk(size > 0 ? c.shape(0) : kept, std::span(&kept, 1));
  if (size > 0 && c.dtype(0) == DType::kFloat32) {
    return ReduceFloats(c, walk, count, reduction, finish);
  }
  c.ReserveScratch(MultiplyDims(results, reducer.total_bytes));
  return [=, bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    reducer.start(r.scratch(), results);
    walk.ForEachRun(0, size, size, [&](const auto& offsets, int64_t position, int64_t length) {
      reducer.absorb(r.in(0) + position * bytes, r.scratch() + offsets[0] * reducer.total_bytes,
                     length, walk.Repeats(0));
    });
    reducer.finish(finish, r.scratch(), count, r.out(0), results);
  };
}

Kernel ReduceAxes(PrepareContext& c, const Reducer& reducer, cpu::Reduction reduction,
                  Finish finish) {
  const Shape& shape = c.shape(0);
  std::array<bool, kMaxRank> reduced = {};
  for (const int64_t given : c.ints(1)) {
    const int axis = NormalizeAxis(given, shape.rank());
    Require(!reduced[axis], "axis ", axis, " is given twice");
    reduced[axis] = true;
  }
  Shape kept = shape;
  Shape result;
  bool combines = false;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    combines |= reduced[axis] && shape[axis] != 1;
    if (reduced[axis]) kept[axis] = 1;
    if (!reduced[axis] || c.attr("keep_dims").AsBool()) result.push_back(kept[axis]);
  }
  if (!combines && finish != Finish::kRoot) {
    c.SetView(0, 0, result);
    return {};
  }
  c.SetShape(0, result);
  return Reduce(c, kept, reducer, reduction, finish);
}

template <class Fold, cpu::Reduction kReduction, Finish kFinish = Finish::kNothing>
Kernel PrepareReduction(PrepareContext& c) {
  return ReduceAxes(c, ReducerOf<Fold>(c.dtype(0)), kReduction, kFinish);
}

using enum cpu::Reduction;

Kernel PrepareL2Loss(PrepareContext& c) {
  if (c.dtype(0) != DType::kFloat32 && c.dtype(0) != DType::kFloat64) {
    FailUnsupportedDType(c.dtype(0));
  }
  c.SetShape(0, {});
  return Reduce(c, Shape::Filled(c.shape(0).rank(), 1), ReducerOf<SquaresFold>(c.dtype(0)),
                kSumOfSquares, Finish::kHalf);
}

Kernel PrepareBiasAddGrad(PrepareContext& c) {
  const Shape& shape = c.shape(0);
  RequireMinRank(shape, 2, "out_backprop");
  const int axis = BiasChannelsFirst(c) ? 1 : shape.rank() - 1;
  Shape kept = Shape::Filled(shape.rank(), 1);
  kept[axis] = shape[axis];
  c.SetShape(0, {shape[axis]});
  return Reduce(c, kept, ReducerOf<SumFold>(c.dtype(0)), kSum, Finish::kNothing);
}

constexpr const char* kNumeric = "input: T, reduction_indices: host Tidx -> output: T";
constexpr const char* kNumericAttrs = "keep_dims: bool = false; T: type; Tidx: type = int32";
constexpr const char* kLogical = "input: bool, reduction_indices: host Tidx -> output: bool";
constexpr const char* kLogicalAttrs = "keep_dims: bool = false; Tidx: type = int32";
constexpr unsigned kTraits = kPartialShapes | kWidensHalf;

const OpRegistration kOps = {
    {"Sum", kNumeric, kNumericAttrs, PrepareReduction<SumFold, kSum>, kTraits},
    {"Mean", kNumeric, kNumericAttrs, PrepareReduction<SumFold, kSum, Finish::kMean>, kTraits},
    {"Prod", kNumeric, kNumericAttrs, PrepareReduction<ProductFold, kProduct>, kTraits},
    {"Max", kNumeric, kNumericAttrs, PrepareReduction<MaximumFold, kMaximum>, kTraits},
    {"Min", kNumeric, kNumericAttrs, PrepareReduction<MinimumFold, kMinimum>, kTraits},
    {"EuclideanNorm", kNumeric, kNumericAttrs,
     PrepareReduction<SquaresFold, kSumOfSquares, Finish::kRoot>, kTraits},
    {"All", kLogical, kLogicalAttrs, PrepareReduction<AllFold, kMinimum>, kPartialShapes},
    {"Any", kLogical, kLogicalAttrs, PrepareReduction<AnyFold, kMaximum>, kPartialShapes},
    {"L2Loss", "t: T -> output: T", "T: type", PrepareL2Loss, kTraits},
    {"BiasAddGrad", "out_backprop: T -> output: T", "T: type; data_format: string = 'NHWC'",
     PrepareBiasAddGrad, kTraits},
};

}  // namespace
}  // namespace rillet
