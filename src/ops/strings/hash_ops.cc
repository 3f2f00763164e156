// Hashing strings, and crossing features.
#include <cstring>

#include "ops/strings/hash.h"
#include "ops/strings/support.h"
#include "tensor/empty_rows.h"

namespace rillet {
namespace {

using Key = std::array<uint64_t, 2>;

uint64_t BucketsOf(const PrepareContext& c) {
  const int64_t buckets = c.attr("num_buckets").AsInt();
  Require(buckets > 0, "num_buckets must be positive, but it is ", buckets);
  return buckets;
}

Key KeyOf(const std::vector<int64_t>& words) {
  Require(words.size() == 2, "the key must have 2 numbers, but it has ", words.size());
  return {static_cast<uint64_t>(words[0]), static_cast<uint64_t>(words[1])};
}

template <uint64_t (*kHash)(std::string_view)>
Kernel PrepareBucket(PrepareContext& c) {
  return MapStrings<int64_t>(
      c, [buckets = BucketsOf(c)](const std::string& text) { return kHash(text) % buckets; });
}

Kernel PrepareStrongBucket(PrepareContext& c) {
  return MapStrings<int64_t>(
      c, [buckets = BucketsOf(c), key = KeyOf(c.attr("key").AsInts())](const std::string& text) {
        return SipHash(key, text) % buckets;
      });
}

std::string DecimalAt(const Tensor& integers, int64_t index) {
  return integers.dtype() == DType::kUInt64 ? absl::StrCat(integers.data<uint64_t>()[index])
                                            : absl::StrCat(IntAt(integers, index));
}

// What TensorFlow's optimiser makes of AsString and StringToHashBucketFast.
Kernel PrepareIntegerBucket(PrepareContext& c) {
  c.SetShape(0, c.shape(0));
  return [buckets = BucketsOf(c)](RunContext& r) {
    for (int64_t i = 0; i < r.input(0).size(); ++i) {
      r.out<int64_t>(0)[i] = Fingerprint64(DecimalAt(r.input(0), i)) % buckets;
    }
  };
}

uint64_t FingerprintOfRow(const Tensor& data, int64_t first, int64_t count) {
  if (data.dtype() != DType::kString) {
    const size_t width = DTypeSize(data.dtype());
    return Fingerprint64({data.data<char>() + first * width, count * width});
  }
  const std::string* strings = data.data<std::string>() + first;
  if (count == 1) return Fingerprint64(*strings);
  std::vector<uint64_t> prints(count);
  for (int64_t i = 0; i < count; ++i) prints[i] = Fingerprint64(strings[i]);
  return Fingerprint64({reinterpret_cast<const char*>(prints.data()), count * sizeof(uint64_t)});
}

Kernel PrepareFingerprint(PrepareContext& c) {
  RequireMinRank(c.shape(0), 1, "data");
  RequireRank(c.shape(1), 0, "method");
  if (!IsPlain(c.dtype(0)) && c.dtype(0) != DType::kString) FailUnsupportedDType(c.dtype(0));
  const std::string& method = c.value(1).scalar<std::string>();
  Require(method == "farmhash64", "the method '", method, "' is not farmhash64");
  c.SetShape(0, {c.shape(0)[0], sizeof(uint64_t)});
  return [count = c.shape(0).From(1).elements()](RunContext& r) {
    for (int64_t row = 0; row < r.input(0).dim(0); ++row) {
      const uint64_t print = FingerprintOfRow(r.input(0), row * count, count);
      std::memcpy(r.out(0) + row * sizeof print, &print, sizeof print);
    }
  };
}

// One feature of a cross: strings or integers, in rows.
struct Column {
  const Tensor* values;
  std::vector<int64_t> splits;
  bool sparse = false;
  // For `splits`. One tensor may be any number of columns, and its rows may all be empty.
  Reservation room;
};

Column ColumnWithRoom(const Tensor& values, int64_t rows) {
  Column column = {&values};
  column.room.Resize(rows * int64_t{sizeof(int64_t)});
  return column;
}

Column DenseColumn(const Tensor& values) {
  RequireRank(values.shape(), 2, "a dense input");
  Column column = ColumnWithRoom(values, values.dim(0));
  column.splits.resize(values.dim(0) + 1);
  for (int64_t row = 0; row <= values.dim(0); ++row) column.splits[row] = row * values.dim(1);
  return column;
}

Column SparseColumn(const Tensor& indices, const Tensor& values, const Tensor& shape) {
  RequireRank(values.shape(), 1, "a sparse input's values");
  Require(indices.shape() == Shape{values.size(), 2} && shape.shape() == Shape{2},
          "a sparse input must be a matrix, with an index for each value");
  const int64_t rows = IntAt(shape, 0);
  Require(rows >= 0, "a sparse input cannot have ", rows, " rows");
  RequireFewEmptyRows(rows - values.size());
  Column column = ColumnWithRoom(values, rows);
  column.splits.resize(rows + 1);
  column.sparse = true;
  int64_t next = 0;
  for (int64_t row = 0; row < rows; ++row) {
    while (next < values.size() && indices.data<int64_t>()[2 * next] == row) ++next;
    column.splits[row + 1] = next;
  }
  return column;
}

Column RaggedColumn(const Tensor& values, const Tensor& splits) {
  RequireRank(values.shape(), 1, "a ragged input's values");
  Column column = ColumnWithRoom(values, splits.size());
  column.splits = CheckedSplits(splits, values.size());
  return column;
}

// How the features picked from each column become one value.
struct Crosser {
  // Without a hash, they are joined as text.
  std::function<uint64_t(const Column&, int64_t index)> hash;
  std::optional<uint64_t> seed;
  int64_t buckets = 0;
  std::string separator = "_X_";

  void Write(std::span<const Column> columns, std::span<const int64_t> picks, Tensor& to,
             int64_t index) const {
    if (hash) {
      std::optional<uint64_t> print = seed;
      for (size_t i = 0; i < columns.size(); ++i) {
        const uint64_t next = hash(columns[i], picks[i]);
        print = print ? ChainFingerprints(*print, next) : next;
      }
      to.data<int64_t>()[index] = *print % (buckets > 0 ? buckets : INT64_MAX);
      return;
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      const Tensor& values = *columns[i].values;
      const size_t before = to.data<std::string>()[index].size();
      absl::StrAppend(to.data<std::string>() + index, i > 0 ? separator : "",
                      values.dtype() == DType::kString ? values.data<std::string>()[picks[i]]
                                                       : DecimalAt(values, picks[i]));
      ChargeText(to, to.data<std::string>()[index].size() - before);
    }
  }
};

Crosser CrosserFromAttrs(const PrepareContext& c, DType output) {
  const bool hashed = c.attr("hashed_output").AsBool();
  Require(output == (hashed ? DType::kInt64 : DType::kString), "a cross that is ",
          hashed ? "" : "not ", "hashed cannot give ", output);
  if (!hashed) return {};
  const auto hash = [](const Column& column, int64_t index) -> uint64_t {
    const Tensor& values = *column.values;
    return values.dtype() == DType::kString ? Fingerprint64(values.data<std::string>()[index])
                                            : IntAt(values, index);
  };
  return {hash, c.attr("hash_key").AsInt(), c.attr("num_buckets").AsInt()};
}

// Every combination within each row, with the last column changing fastest. Returns the splits.
std::vector<int64_t> Cross(std::span<const Column> columns, const Crosser& crosser, RunContext& r,
                           int output) {
  std::vector<int64_t> splits(columns.empty() ? 1 : columns[0].splits.size());
  for (const Column& column : columns) {
    Require(column.splits.size() == splits.size(), "the inputs have ", splits.size() - 1, " and ",
            column.splits.size() - 1, " rows");
    const DType dtype = column.values->dtype();
    if (dtype != DType::kString && dtype != DType::kInt64) FailUnsupportedDType(dtype);
  }
  const auto width = [](const Column& c, size_t row) { return c.splits[row + 1] - c.splits[row]; };
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    int64_t count = 1;
    for (const Column& column : columns) count = MultiplyDims(count, width(column, row));
    splits[row + 1] = AddDims(splits[row], count);
  }
  Tensor& crosses = r.Allocate(output, {splits.back()});
  std::vector<int64_t> picks(columns.size());
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    for (int64_t index = splits[row]; index < splits[row + 1]; ++index) {
      r.control().CheckInterrupt();
      int64_t rest = index - splits[row];
      for (size_t i = columns.size(); i-- > 0; rest /= width(columns[i], row)) {
        picks[i] = columns[i].splits[row] + rest % width(columns[i], row);
      }
      crosser.Write(columns, picks, crosses, index);
    }
  }
  return splits;
}

Kernel SparseCrossKernel(PrepareContext& c, Crosser crosser) {
  const int sparse = c.attr("N").AsInt();
  const int dense = c.attr("dense_types").AsList().size();
  Require(c.attr("sparse_types").AsList().size() == sparse, "expected ", sparse, " sparse values");
  return [sparse, dense, crosser = std::move(crosser)](RunContext& r) {
    std::vector<Column> columns;
    columns.reserve(sparse + dense);
    for (int i = 0; i < sparse; ++i) {
      columns.push_back(SparseColumn(r.input(i), r.input(sparse + i), r.input(2 * sparse + i)));
    }
    for (int i = 0; i < dense; ++i) columns.push_back(DenseColumn(r.input(3 * sparse + i)));
    const auto [indices, shape] = SparseLayout(Cross(columns, crosser, r, 1));
    r.SetOutput(0, indices);
    r.SetOutput(2, shape);
  };
}

Kernel PrepareSparseCross(PrepareContext& c) {
  return SparseCrossKernel(c, CrosserFromAttrs(c, c.output_dtype(1)));
}

Kernel PrepareSparseCrossV2(PrepareContext& c) {
  return SparseCrossKernel(c, {.separator = c.value(c.num_inputs() - 1).scalar<std::string>()});
}

Kernel PrepareSparseCrossHashed(PrepareContext& c) {
  const int first = c.num_inputs() - 3;
  const auto hash = [strong = c.value(first + 1).scalar<bool>(), key = KeyOf(c.ints(first + 2))](
                        const Column& column, int64_t index) -> uint64_t {
    const Tensor& values = *column.values;
    const bool text = values.dtype() == DType::kString;
    if (!text && !strong && !column.sparse) return IntAt(values, index);
    // TensorFlow hashes only the low half of an integer, and trained models depend on that.
    const std::string_view bytes = text ? std::string_view(values.data<std::string>()[index])
                                        : std::string_view(values.data<char>() + 8 * index, 4);
    return strong ? SipHash(key, bytes) : Fingerprint64(bytes);
  };
  return SparseCrossKernel(c, {.hash = hash, .buckets = c.int_scalar(first)});
}

Kernel PrepareRaggedCross(PrepareContext& c) {
  const auto count = [&](const char* attr) -> int { return c.attr(attr).AsList().size(); };
  const int ragged = count("ragged_values_types");
  const int sparse = count("sparse_values_types");
  const int dense = count("dense_types");
  const std::string& order = c.attr("input_order").AsString();
  Require(count("ragged_splits_types") == ragged && c.attr("Nsparse").AsInt() == sparse &&
              std::ranges::count(order, 'R') == ragged &&
              std::ranges::count(order, 'S') == sparse && std::ranges::count(order, 'D') == dense &&
              order.size() == ragged + sparse + dense,
          "the inputs are not those that input_order, '", order, "', lists");
  return [=, crosser = CrosserFromAttrs(c, c.output_dtype(0)),
          splits_dtype = c.output_dtype(1)](RunContext& r) {
    std::vector<Column> columns;
    int next_ragged = 0;
    int next_sparse = 2 * ragged;
    int next_dense = 2 * ragged + 3 * sparse;
    for (const char kind : order) {
      if (kind == 'R') {
        const int i = next_ragged++;
        columns.push_back(RaggedColumn(r.input(i), r.input(ragged + i)));
      } else if (kind == 'S') {
        const int i = next_sparse++;
        columns.push_back(SparseColumn(r.input(i), r.input(i + sparse), r.input(i + 2 * sparse)));
      } else {
        columns.push_back(DenseColumn(r.input(next_dense++)));
      }
    }
    r.SetOutput(1, IntVector(splits_dtype, Cross(columns, crosser, r, 0)));
  };
}

#define CROSS_INPUTS \
  "indices: N*int64, values: sparse_types, shapes: N*int64, dense_inputs: dense_types"
constexpr const char* kCrossAttrs = "N: int; sparse_types: list(type); dense_types: list(type)";

const OpRegistration kOps = {
    {"StringToHashBucket", "string_tensor: string -> output: int64", "num_buckets: int",
     PrepareBucket<MurmurHash>, kPartialShapes},
    {"StringToHashBucketFast", "input: string -> output: int64", "num_buckets: int",
     PrepareBucket<Fingerprint64>, kPartialShapes},
    {"StringToHashBucketStrong", "input: string -> output: int64",
     "num_buckets: int; key: list(int)", PrepareStrongBucket, kPartialShapes},
    {"_TensorToHashBucketFast", "input: T -> output: int64", "T: type; num_buckets: int",
     PrepareIntegerBucket, kPartialShapes},
    {"Fingerprint", "data: T, method: host string -> fingerprint: uint8", "T: type",
     PrepareFingerprint},
    {"SparseCross",
     CROSS_INPUTS " -> output_indices: int64, output_values: out_type, output_shape: int64",
     "N: int; hashed_output: bool; num_buckets: int; hash_key: int; sparse_types: list(type); "
     "dense_types: list(type); out_type: type; internal_type: type",
     PrepareSparseCross, kAnyShape},
    {"SparseCrossV2",
     CROSS_INPUTS
     ", sep: host string -> output_indices: int64, output_values: string, output_shape: int64",
     kCrossAttrs, PrepareSparseCrossV2},
    {"SparseCrossHashed",
     CROSS_INPUTS ", num_buckets: host int64, strong_hash: host bool, salt: host int64 -> "
                  "output_indices: int64, output_values: int64, output_shape: int64",
     kCrossAttrs, PrepareSparseCrossHashed},
    {"RaggedCross",
     "ragged_values: ragged_values_types, ragged_row_splits: ragged_splits_types, "
     "sparse_indices: Nsparse*int64, sparse_values: sparse_values_types, "
     "sparse_shape: Nsparse*int64, dense_inputs: dense_types -> "
     "output_values: out_values_type, output_row_splits: out_row_splits_type",
     "Nsparse: int; input_order: string; hashed_output: bool; num_buckets: int; hash_key: int; "
     "ragged_values_types: list(type); ragged_splits_types: list(type); "
     "sparse_values_types: list(type); dense_types: list(type); out_values_type: type; "
     "out_row_splits_type: type",
     PrepareRaggedCross, kAnyShape},
};

}  // namespace
}  // namespace rillet
