// Finding the largest or smallest elements along an axis.
#include <algorithm>
#include <bit>

#include "ops/math/indices.h"
#include "ops/math/scalar_math.h"

namespace rillet {
namespace {

// The first of equals wins, and NaN never does.
template <class T, bool kLargest>
int64_t FindBest(const void* data, int64_t count, int64_t stride) {
  const auto* x = static_cast<const T*>(data);
  T best = kLargest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max();
  int64_t index = 0;
  for (int64_t i = 0; i < count; ++i, x += stride) {
    if (kLargest ? *x > best : *x < best) {
      best = *x;
      index = i;
    }
  }
  return index;
}

Kernel FindAlongAxis(PrepareContext& c, decltype(&FindBest<float, true>) find) {
  RequireRank(c.shape(1), 0, "dimension");
  Shape shape = c.shape(0);
  const int axis = NormalizeAxis(c.int_scalar(1), shape.rank());
  const int64_t count = shape[axis];
  const int64_t inner = shape.Product(axis + 1, shape.rank());
  Require(count != 0, "axis ", axis, " of shape ", shape, " is empty");
  RequireIndexFits(c.output_dtype(0), count - 1);
  shape.Erase(axis);
  c.SetShape(0, shape);
  return [=, bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    r.pool().ParallelFor(r.output(0).size(), 20 + count, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t first = inner == 1 ? i * count : i / inner * count * inner + i % inner;
        SetIndexAt(r.output(0), i, find(r.in(0) + first * bytes, count, inner));
      }
    });
  };
}

template <bool kLargest>
Kernel PrepareArgBest(PrepareContext& c) {
  return FindAlongAxis(c, Dispatch<RealTypes::With<bool>>(
                              c.dtype(0), []<class T>() { return &FindBest<T, kLargest>; }));
}

// An element as a key whose unsigned order is the element's, so that one sort serves every dtype.
struct Entry {
  uint64_t key;
  int64_t index;

  // Larger keys come first, and equal ones stay in order.
  bool operator<(const Entry& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

// NaN counts as larger than every number, and the two zeros as equal.
template <class T>
uint64_t KeyOf(T x) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(x)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(x == 0 ? 0.0 : static_cast<double>(x));
    return (bits & kSign) != 0 ? ~bits : bits | kSign;
  } else {
    return static_cast<uint64_t>(static_cast<Widest<T>>(x)) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

template <class T>
void ReadEntries(const void* row, int64_t count, Entry* entries) {
  for (int64_t i = 0; i < count; ++i) entries[i] = {KeyOf(static_cast<const T*>(row)[i]), i};
}

// Calls `use` with the entries of each row of input 0, of which `row` is the number.
using RowUser = std::function<void(RunContext&, int64_t row, Entry* entries)>;

Kernel ForEachRow(PrepareContext& c, RowUser use) {
  const auto read = Dispatch<RealTypes>(c.dtype(0), []<class T>() { return &ReadEntries<T>; });
  if (c.shapes_only() || c.shape(0).elements() == 0) return {};
  const int64_t count = c.shape(0).back();
  const int64_t rows = c.shape(0).elements() / count;
  const int64_t tasks = rows * count < 4096 ? 1 : std::min<int64_t>(rows, c.pool().threads());
  c.ReserveScratch(Shape{tasks, count, sizeof(Entry)}.elements());
  return [=, use = std::move(use), bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    r.pool().Run(tasks, [&](int task) {
      Entry* entries = r.scratch<Entry>() + task * count;
      for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
        read(r.in(0) + row * count * bytes, count, entries);
        use(r, row, entries);
      }
    });
  };
}

// The results are always sorted, which sorted=false allows.
Kernel TopK(PrepareContext& c, int64_t k) {
  Shape shape = c.shape(0);
  RequireMinRank(shape, 1, "input");
  const int64_t count = shape.back();
  Require(k >= 0, "k must not be negative, but is ", k);
  Require(count < 0 || k <= count, "k is ", k, ", but the last axis has only ", count);
  RequireIndexFits(c.output_dtype(1), count - 1);
  shape[shape.rank() - 1] = k;
  c.SetShape(0, shape);
  c.SetShape(1, shape);
  return ForEachRow(c, [k, count](RunContext& r, int64_t row, Entry* entries) {
    // A heap of the best few rejects most elements with one comparison.
    if (k < count / 16) {
      std::partial_sort(entries, entries + k, entries + count);
    } else {
      std::nth_element(entries, entries + k, entries + count);
      std::sort(entries, entries + k);
    }
    for (int64_t i = 0; i < k; ++i) {
      CopyElements(r.input(0), row * count + entries[i].index, r.output(0), row * k + i, 1);
      SetIndexAt(r.output(1), row * k + i, entries[i].index);
    }
  });
}

Kernel PrepareTopK(PrepareContext& c) { return TopK(c, c.attr("k").AsInt()); }

Kernel PrepareTopKV2(PrepareContext& c) {
  RequireRank(c.shape(1), 0, "k");
  return TopK(c, c.int_scalar(1));
}

Kernel PrepareNthElement(PrepareContext& c) {
  const Shape& shape = c.shape(0);
  RequireMinRank(shape, 1, "input");
  RequireRank(c.shape(1), 0, "n");
  const int64_t count = shape.back();
  const int64_t n = c.int_scalar(1);
  Require(n >= 0 && n < count, "n is ", n, ", which is not in [0, ", count, ")");
  c.SetShape(0, shape.Slice(0, shape.rank() - 1));
  const int64_t place = c.attr("reverse").AsBool() ? n : count - 1 - n;
  return ForEachRow(c, [place, count](RunContext& r, int64_t row, Entry* entries) {
    std::nth_element(entries, entries + place, entries + count);
    CopyElements(r.input(0), row * count + entries[place].index, r.output(0), row, 1);
  });
}

// Ties count in the target's favour. A row that is not all finite is a miss.
bool IsInTopK(std::span<const float> predictions, int64_t target, int64_t k) {
  if (target < 0 || target >= std::ssize(predictions)) return false;
  int64_t better = 0;
  for (const float prediction : predictions) {
    if (!std::isfinite(prediction)) return false;
    better += prediction > predictions[target] ? 1 : 0;
  }
  return better < k;
}

Kernel InTopK(PrepareContext& c, int64_t k) {
  RequireRank(c.shape(0), 2, "predictions");
  RequireRank(c.shape(1), 1, "targets");
  c.SetShape(0, {MergeDims(c.shape(0)[0], c.shape(1)[0], "the numbers of rows and of targets")});
  return [k, classes = static_cast<size_t>(c.shape(0)[1])](RunContext& r) {
    for (int64_t row = 0; row < r.output(0).size(); ++row) {
      r.out<bool>(0)[row] =
          IsInTopK({r.in<float>(0) + row * classes, classes}, IntAt(r.input(1), row), k);
    }
  };
}

Kernel PrepareInTopK(PrepareContext& c) { return InTopK(c, c.attr("k").AsInt()); }

Kernel PrepareInTopKV2(PrepareContext& c) {
  RequireRank(c.shape(2), 0, "k");
  return InTopK(c, c.int_scalar(2));
}

constexpr const char* kArg = "input: T, dimension: host Tidx -> output: output_type";
constexpr const char* kArgAttrs = "T: type; Tidx: type = int32; output_type: type = int64";
constexpr unsigned kTraits = kPartialShapes | kWidensHalf;

const OpRegistration kOps = {
    {"ArgMax", kArg, kArgAttrs, PrepareArgBest<true>, kTraits},
    {"ArgMin", kArg, kArgAttrs, PrepareArgBest<false>, kTraits},
    {"TopK", "input: T -> values: T, indices: int32", "k: int; sorted: bool = true; T: type",
     PrepareTopK, kTraits},
    {"TopKV2", "input: T, k: host Tk -> values: T, indices: index_type",
     "sorted: bool = true; T: type; Tk: type = int32; index_type: type = int32", PrepareTopKV2,
     kTraits},
    {"NthElement", "input: T, n: host int32 -> values: T", "reverse: bool = false; T: type",
     PrepareNthElement, kWidensHalf},
    {"InTopK", "predictions: float32, targets: T -> precision: bool", "k: int; T: type = int32",
     PrepareInTopK, kPartialShapes},
    {"InTopKV2", "predictions: float32, targets: T, k: host T -> precision: bool",
     "T: type = int32", PrepareInTopKV2, kPartialShapes},
};

}  // namespace
}  // namespace rillet
