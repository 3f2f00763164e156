// Ops that make sequences: ranges, and running totals.
#include "ops/math/folds.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

// A range of 16-bit floats is computed in float32 but rounded after every step, since its length
// depends on that.
template <class T>
using Computed = std::conditional_t<sizeof(T) == 2, float, T>;

template <class T>
Computed<T> RoundedTo(Computed<T> x) {
  return static_cast<T>(x);
}

template <class T>
int64_t RangeSize(Computed<T> start, Computed<T> limit, Computed<T> delta) {
  Require(delta != 0, "delta must not be 0");
  Require(delta > 0 ? start <= limit : start >= limit, "steps of ", delta, " do not lead from ",
          start, " to ", limit);
  uint64_t size = 0;
  if constexpr (std::is_integral_v<T>) {
    // The distance may not fit in a signed type.
    const uint64_t sign = delta > 0 ? 1 : -1;
    const uint64_t distance = (static_cast<uint64_t>(limit) - static_cast<uint64_t>(start)) * sign;
    if (distance > 0) size = (distance - 1) / (static_cast<uint64_t>(delta) * sign) + 1;
  } else {
    const double steps = std::ceil(std::abs(RoundedTo<T>(RoundedTo<T>(limit - start) / delta)));
    size = steps < 0x1p63 ? static_cast<uint64_t>(steps) : ~uint64_t{0};
  }
  Require(std::in_range<int64_t>(size), "the range from ", start, " to ", limit, " is too long");
  return static_cast<int64_t>(size);
}

Kernel PrepareRange(PrepareContext& c) {
  for (int i = 0; i < 3; ++i) {
    Require(c.shape(i).rank() <= 1 && c.shape(i).elements() == 1,
            "start, limit and delta must be scalars, but one has shape ", c.shape(i));
  }
  using RangeTypes = IndexTypes::With<float, double, Float16, BFloat16>;
  return Dispatch<RangeTypes>(c.dtype(0), [&]<class T>() -> Kernel {
    const Computed<T> start = c.value(0).scalar<T>();
    const Computed<T> delta = c.value(2).scalar<T>();
    c.SetShape(0, {RangeSize<T>(start, c.value(1).scalar<T>(), delta)});
    return [start, delta](RunContext& r) {
      const std::span<T> y = r.output(0).values<T>();
      for (size_t i = 0; i < y.size(); ++i) {
        const auto steps = RoundedTo<T>(static_cast<Computed<T>>(i));
        y[i] = static_cast<T>(start + RoundedTo<T>(steps * delta));
      }
    };
  });
}

Kernel PrepareLinSpace(PrepareContext& c) {
  RequireRank(c.shape(0), 0, "start");
  RequireRank(c.shape(1), 0, "stop");
  RequireRank(c.shape(2), 0, "num");
  const int64_t count = c.int_scalar(2);
  Require(count > 0, "num must be positive, but is ", count);
  c.SetShape(0, {count});
  return Dispatch<FloatTypes>(c.dtype(0), [count]<class T>() -> Kernel {
    return [count](RunContext& r) {
      const T start = *r.in<T>(0);
      const T stop = *r.in<T>(1);
      const T step = (stop - start) / static_cast<T>(count - 1);
      T* y = r.out<T>(0);
      for (int64_t i = 1; i < count - 1; ++i) y[i] = start + step * static_cast<T>(i);
      y[count - 1] = stop;
      y[0] = start;
    };
  });
}

struct LogSumExpFold {
  using List = FloatTypes;
  template <class T>
  static constexpr T kIdentity = Least<T>();
  template <class T>
  static T Step(T total, T x) {
    const T larger = Larger(total, x);
    return std::isinf(larger) ? larger : larger + std::log1p(std::exp(Smaller(total, x) - larger));
  }
};

// Scans `count` rows of `width` elements. Rows are `stride` apart, which is negative in reverse.
template <class Fold, class T>
void Scan(const void* from, void* to, int64_t count, int64_t stride, int64_t width,
          bool exclusive) {
  const auto* x = static_cast<const T*>(from);
  auto* y = static_cast<T*>(to);
  for (int64_t i = 0; i < width; ++i) y[i] = exclusive ? Fold::template kIdentity<T> : x[i];
  for (int64_t row = 1; row < count; ++row) {
    const T* next = x + (exclusive ? row - 1 : row) * stride;
    const T* totals = y + (row - 1) * stride;
    for (int64_t i = 0; i < width; ++i) y[row * stride + i] = Fold::Step(totals[i], next[i]);
  }
}

Kernel ScanAxis(PrepareContext& c, decltype(&Scan<SumFold, float>) scan) {
  const Shape& shape = c.shape(0);
  RequireRank(c.shape(1), 0, "axis");
  const int axis = NormalizeAxis(c.int_scalar(1), shape.rank());
  c.SetShape(0, shape);
  const int64_t outer = shape.Product(0, axis);
  const int64_t count = shape[axis];
  const int64_t inner = shape.Product(axis + 1, shape.rank());
  const bool reverse = c.attr("reverse").AsBool();
  const bool exclusive = c.attr("exclusive").AsBool();
  return [=, bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    r.pool().ParallelFor(outer, 4.0 * count * inner, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = (i * count + (reverse ? count - 1 : 0)) * inner * bytes;
        scan(r.in(0) + first, r.out(0) + first, count, reverse ? -inner : inner, inner, exclusive);
      }
    });
  };
}

template <class Fold>
Kernel PrepareScan(PrepareContext& c) {
  return ScanAxis(
      c, Dispatch<typename Fold::List>(c.dtype(0), []<class T>() { return &Scan<Fold, T>; }));
}

constexpr const char* kScan = "x: T, axis: host Tidx -> out: T";
constexpr const char* kScanAttrs =
    "exclusive: bool = false; reverse: bool = false; T: type; Tidx: type = int32";
constexpr unsigned kScanTraits = kPartialShapes | kWidensHalf;

const OpRegistration kOps = {
    {"Range", "start: host Tidx, limit: host Tidx, delta: host Tidx -> output: Tidx",
     "Tidx: type = int32", PrepareRange},
    {"LinSpace", "start: T, stop: T, num: host Tidx -> output: T", "T: type; Tidx: type = int32",
     PrepareLinSpace, kWidensHalf},
    {"Cumsum", kScan, kScanAttrs, PrepareScan<SumFold>, kScanTraits},
    {"Cumprod", kScan, kScanAttrs, PrepareScan<ProductFold>, kScanTraits},
    {"CumulativeLogsumexp", kScan, kScanAttrs, PrepareScan<LogSumExpFold>, kScanTraits},
};

}  // namespace
}  // namespace rillet
