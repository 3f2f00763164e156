// Finding each value's bin, and counting the values in each.
#include <algorithm>
#include <vector>

#include "ops/math/cast.h"
#include "ops/math/indices.h"

namespace rillet {
namespace {

// What the forms of Bincount share. Their last inputs are the number of bins and the weights.
class BinCounter {
 public:
  // With `flat`, the weights need only be as many as the values.
  BinCounter(PrepareContext& c, int values, bool binary, bool flat = true)
      : values_(values),
        weights_(c.num_inputs() - 1),
        bytes_(DTypeSize(c.dtype(weights_))),
        binary_(binary),
        weighted_(c.shape(weights_).elements() > 0) {
    RequireRank(c.shape(weights_ - 1), 0, "size");
    bins_ = c.int_scalar(weights_ - 1);
    Require(bins_ >= 0, "size must not be negative, but is ", bins_);
    Require(!weighted_ || c.shape(weights_) == c.shape(values) ||
                (flat && c.shape(weights_).elements() == c.shape(values).elements()),
            "weights must be empty or have shape ", c.shape(values), ", but have shape ",
            c.shape(weights_));
    add_ = Dispatch<NumberTypes>(c.dtype(weights_), []<class T>() { return &AddWeight<T>; });
  }

  int64_t bins() const { return bins_; }

  static void Clear(RunContext& r) { ZeroElements(r.output(0), 0, r.output(0).size()); }

  // Counts values [begin, end) in a row of the output. Those past the last bin are left out.
  void Count(RunContext& r, int64_t row, int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t bin = IntAt(r.input(values_), i);
      Require(bin >= 0, "values must not be negative, but one is ", bin);
      if (bin >= bins_) continue;
      add_(r.out(0) + (row * bins_ + bin) * bytes_,
           weighted_ ? r.in(weights_) + i * bytes_ : nullptr, binary_);
    }
  }

 private:
  template <class T>
  static void AddWeight(void* bin, const void* weight, bool binary) {
    T& total = *static_cast<T*>(bin);
    total = binary ? T(1) : total + (weight != nullptr ? *static_cast<const T*>(weight) : T(1));
  }

  int values_;
  int weights_;
  size_t bytes_;
  bool binary_;
  bool weighted_;
  int64_t bins_ = 0;
  decltype(&AddWeight<float>) add_ = nullptr;
};

Kernel CountRows(PrepareContext& c, const BinCounter& counter, bool by_row) {
  c.SetShape(0, by_row ? Shape{c.shape(0)[0], counter.bins()} : Shape{counter.bins()});
  return [counter, width = by_row ? c.shape(0)[1] : c.shape(0).elements()](RunContext& r) {
    BinCounter::Clear(r);
    for (int64_t row = 0; row * width < r.input(0).size(); ++row) {
      counter.Count(r, row, row * width, (row + 1) * width);
    }
  };
}

Kernel PrepareBincount(PrepareContext& c) {
  return CountRows(c, BinCounter(c, 0, /*binary=*/false), /*by_row=*/false);
}

Kernel PrepareDenseBincount(PrepareContext& c) {
  Require(c.shape(0).rank() <= 2, "input must have rank 2 or less, but has shape ", c.shape(0));
  const BinCounter counter(c, 0, c.attr("binary_output").AsBool(), /*flat=*/false);
  return CountRows(c, counter, c.shape(0).rank() == 2);
}

Kernel PrepareSparseBincount(PrepareContext& c) {
  RequireRank(c.shape(1), 1, "values");
  const Shape dense = ShapeFromTensor(c.value(2));
  RequireRank(c.shape(2), 1, "dense_shape");
  RequireMinRank(dense, 1, "the sparse tensor");
  MergeShapes(c.shape(0), {c.shape(1)[0], dense.rank()}, "the shapes that indices has and needs");
  const BinCounter counter(c, 1, c.attr("binary_output").AsBool());
  c.SetShape(0, dense.rank() > 1 ? Shape{dense[0], counter.bins()} : Shape{counter.bins()});
  return [counter, dense](RunContext& r) {
    BinCounter::Clear(r);
    for (int64_t i = 0; i < r.input(1).size(); ++i) {
      const int64_t* index = r.in<int64_t>(0) + i * dense.rank();
      for (int axis = 0; axis < dense.rank(); ++axis) {
        Require(index[axis] >= 0 && index[axis] < dense[axis], "indices[", i, "] is outside shape ",
                dense);
      }
      counter.Count(r, dense.rank() > 1 ? index[0] : 0, i, i + 1);
    }
  };
}

Kernel PrepareRaggedBincount(PrepareContext& c) {
  const int64_t rows = c.shape(0).elements() - 1;
  Require(rows >= 0, "splits must not be empty");
  const BinCounter counter(c, 1, c.attr("binary_output").AsBool());
  c.SetShape(0, {rows, counter.bins()});
  return [counter, rows](RunContext& r) {
    const std::span<const int64_t> splits = r.input(0).values<int64_t>();
    Require(splits[0] == 0 && splits[rows] == r.input(1).size() && std::ranges::is_sorted(splits),
            "splits must rise from 0 to the number of values, ", r.input(1).size());
    BinCounter::Clear(r);
    for (int64_t row = 0; row < rows; ++row) counter.Count(r, row, splits[row], splits[row + 1]);
  };
}

Kernel PrepareHistogram(PrepareContext& c) {
  MergeShapes(c.shape(1), {2}, "the shapes that value_range has and needs");
  RequireRank(c.shape(2), 0, "nbins");
  const int64_t bins = c.int_scalar(2);
  Require(bins > 0, "nbins must be positive, but is ", bins);
  const int64_t size = c.shape(0).elements();
  RequireIndexFits(c.output_dtype(0), size);
  c.SetShape(0, {bins});
  return [bins, size, widen = Converter(c.dtype(0), DType::kFloat64),
          bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    double range[2];
    widen(r.in(1), range, 2);
    Require(range[0] < range[1], "value_range must rise, but is [", range[0], ", ", range[1], "]");
    const double step = range[1] / bins - range[0] / bins;
    Tensor& counts = r.output(0);
    ZeroElements(counts, 0, bins);
    for (int64_t i = 0; i < size; ++i) {
      double value = 0;
      widen(r.in(0) + i * bytes, &value, 1);
      Require(!std::isnan(value), "values must not be NaN");
      const double place = value > range[0] ? (value - range[0]) / step : 0;
      const int64_t bin = place < bins ? static_cast<int64_t>(place) : bins - 1;
      SetIndexAt(counts, bin, IntAt(counts, bin) + 1);
    }
  };
}

Kernel PrepareBucketize(PrepareContext& c) {
  std::vector<float> boundaries = c.attr("boundaries").AsFloats();
  Require(std::ranges::is_sorted(boundaries), "boundaries must be sorted");
  c.SetShape(0, c.shape(0));
  return Dispatch<IndexTypes::With<float, double>>(c.dtype(0), [&]<class T>() -> Kernel {
    return [boundaries](RunContext& r) {
      for (int64_t i = 0; i < r.input(0).size(); ++i) {
        r.out<int32_t>(0)[i] =
            std::upper_bound(boundaries.begin(), boundaries.end(), r.in<T>(0)[i]) -
            boundaries.begin();
      }
    };
  });
}

// A plain bisection, since nothing says that the input really is sorted.
template <class T>
int64_t Bisect(const void* sorted, int64_t size, const void* wanted, bool upper) {
  const T value = *static_cast<const T*>(wanted);
  int64_t low = 0;
  for (int64_t high = size; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    const T element = static_cast<const T*>(sorted)[middle];
    if (upper ? !(value < element) : element < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Kernel Search(PrepareContext& c, bool upper) {
  RequireRank(c.shape(0), 2, "sorted_inputs");
  RequireRank(c.shape(1), 2, "values");
  const int64_t size = c.shape(0)[1];
  const int64_t width = c.shape(1)[1];
  RequireIndexFits(c.output_dtype(0), size);
  c.SetShape(0, {MergeDims(c.shape(0)[0], c.shape(1)[0], "the numbers of rows"), width});
  const auto bisect = Dispatch<RealTypes>(c.dtype(0), []<class T>() { return &Bisect<T>; });
  return [=, bytes = DTypeSize(c.dtype(0))](RunContext& r) {
    r.pool().ParallelFor(r.output(0).size(), 60, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        SetIndexAt(r.output(0), i,
                   bisect(r.in(0) + i / width * size * bytes, size, r.in(1) + i * bytes, upper));
      }
    });
  };
}

Kernel PrepareLowerBound(PrepareContext& c) { return Search(c, false); }
Kernel PrepareUpperBound(PrepareContext& c) { return Search(c, true); }

constexpr const char* kCountAttrs = "Tidx: type; T: type; binary_output: bool = false";
constexpr const char* kSearch = "sorted_inputs: T, values: T -> output: out_type";
constexpr const char* kSearchAttrs = "T: type; out_type: type = int32";

const OpRegistration kOps = {
    {"Bincount", "arr: int32, size: host int32, weights: T -> bins: T", "T: type", PrepareBincount,
     kWidensHalf},
    {"DenseBincount", "input: Tidx, size: host Tidx, weights: T -> output: T", kCountAttrs,
     PrepareDenseBincount, kWidensHalf},
    {"SparseBincount",
     "indices: int64, values: Tidx, dense_shape: host int64, size: host Tidx, weights: T"
     " -> output: T",
     kCountAttrs, PrepareSparseBincount, kWidensHalf},
    {"RaggedBincount", "splits: int64, values: Tidx, size: host Tidx, weights: T -> output: T",
     kCountAttrs, PrepareRaggedBincount, kWidensHalf},
    {"HistogramFixedWidth", "values: T, value_range: T, nbins: host int32 -> out: dtype",
     "T: type; dtype: type = int32", PrepareHistogram},
    {"Bucketize", "input: T -> output: int32", "T: type; boundaries: list(float)", PrepareBucketize,
     kPartialShapes},
    {"LowerBound", kSearch, kSearchAttrs, PrepareLowerBound, kPartialShapes | kWidensHalf},
    {"UpperBound", kSearch, kSearchAttrs, PrepareUpperBound, kPartialShapes | kWidensHalf},
};

}  // namespace
}  // namespace rillet
