// Ragged tensors to dense and sparse ones.
#include "ops/ragged/ragged_tensor.h"
#include "tensor/empty_rows.h"
#include "tensor/reservation.h"

namespace rillet {
namespace {

// Where each item of one ragged axis stands.
struct Level {
  // From the row of each item, in order.
  Level(std::vector<int64_t> item_rows, Reservation reserved)
      : room(std::move(reserved)), rows(std::move(item_rows)), columns(rows.size()) {
    for (size_t i = 0; i < rows.size(); ++i) {
      columns[i] = i > 0 && rows[i] == rows[i - 1] ? columns[i - 1] + 1 : 0;
      width = std::max(width, columns[i] + 1);
    }
  }

  static Reservation RoomFor(int64_t items) {
    Reservation room;
    room.Resize(MultiplyDims(items, 2 * sizeof(int64_t)));
    return room;
  }

  static Level FromSplits(const Splits& splits) {
    Reservation room = RoomFor(splits.back());
    std::vector<int64_t> rows;
    rows.reserve(splits.back());
    for (size_t row = 0; row + 1 < splits.size(); ++row) rows.resize(splits[row + 1], row);
    return {std::move(rows), std::move(room)};
  }

  Reservation room;
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  int64_t width = 0;
};

struct Layout {
  // The position of an innermost item, on the first axis and the ragged ones.
  Shape Locate(int64_t item) const {
    Shape index = Shape::Filled(levels.size() + 1, 0);
    for (int level = levels.size() - 1; level >= 0; --level) {
      index[level + 1] = levels[level].columns[item];
      item = levels[level].rows[item];
    }
    index[0] = item;
    return index;
  }

  // Of the smallest dense tensor that holds everything.
  Shape BoundingShape(const Tensor& values) const {
    Shape shape = {rows};
    for (const Level& level : levels) shape.push_back(level.width);
    shape.Append(values.shape().From(1));
    return shape;
  }

  int64_t rows = 0;
  std::vector<Level> levels;
};

// Checked first, since each axis takes memory for all its items before the result's shape is made.
void RequireFewAxes(int64_t ragged_axes) {
  Require(ragged_axes < kMaxRank, ragged_axes, " ragged axes give a rank above the limit of ",
          kMaxRank);
}

Kernel PrepareToSparse(PrepareContext& c) {
  Require(c.num_inputs() > 1, "RAGGED_RANK must be positive");
  RequireFewAxes(c.num_inputs() - 1);
  return [](RunContext& r) {
    const RaggedTensor ragged = RaggedTensor::Read(r, r.num_inputs() - 1);
    const Tensor& values = ragged.values;
    Layout layout = {ragged.rows()};
    for (const Splits& splits : ragged.splits) layout.levels.push_back(Level::FromSplits(splits));
    const Shape shape = layout.BoundingShape(values);
    const Shape strides = Strides(values.shape());
    auto* out = r.Allocate(0, {values.size(), shape.rank()}).data<int64_t>();
    for (int64_t i = 0; i < values.size(); ++i) {
      for (const int64_t at : layout.Locate(i / strides[0])) *out++ = at;
      for (int axis = 1; axis < values.rank(); ++axis)
        *out++ = i / strides[axis] % values.dim(axis);
    }
    r.SetOutput(1, values.View({values.size()}));
    r.SetOutput(2, IntTensor(DType::kInt64, {shape.rank()}, shape));
  };
}

enum class Partition { kFirstDimSize, kRowSplits, kValueRowIds };

std::vector<Partition> ParsePartitions(const std::vector<std::string>& names) {
  std::vector<Partition> partitions;
  for (const std::string& name : names) {
    if (name == "FIRST_DIM_SIZE" && partitions.empty()) {
      partitions.push_back(Partition::kFirstDimSize);
    } else if (name == "VALUE_ROWIDS" && !partitions.empty()) {
      partitions.push_back(Partition::kValueRowIds);
    } else {
      Require(name == "ROW_SPLITS", "row partition ", partitions.size(), " cannot be '", name,
              "'; the choices are ROW_SPLITS, and FIRST_DIM_SIZE first or VALUE_ROWIDS later");
      partitions.push_back(Partition::kRowSplits);
    }
  }
  Require(!partitions.empty() && partitions.back() != Partition::kFirstDimSize,
          "there must be a ragged axis");
  RequireFewAxes(std::ssize(partitions) - (partitions[0] == Partition::kFirstDimSize ? 1 : 0));
  return partitions;
}

Layout ReadLayout(const RunContext& r, const std::vector<Partition>& partitions) {
  constexpr int kFirstInput = 3;
  const int count = partitions.size();
  // How many rows partition `i` divides its items among, if it says; past the last, the values.
  const auto rows_of = [&](int i) -> int64_t {
    if (i == count) return r.input(1).dim(0);
    const Tensor& tensor = r.input(kFirstInput + i);
    if (partitions[i] == Partition::kFirstDimSize) return IntScalar(tensor);
    return partitions[i] == Partition::kRowSplits ? tensor.size() - 1 : kUnknownDim;
  };
  Layout layout = {rows_of(0)};
  Require(layout.rows >= 0, "the number of rows must not be negative, but is ", layout.rows);
  int64_t rows = layout.rows;
  for (int i = partitions[0] == Partition::kFirstDimSize ? 1 : 0; i < count; ++i) {
    const Tensor& tensor = r.input(kFirstInput + i);
    MergeDims(rows, rows_of(i), "a partition's rows and the items of the one before");
    if (partitions[i] == Partition::kRowSplits) {
      const int64_t items = rows_of(i + 1);
      const bool next_says = items != kUnknownDim || tensor.size() == 0;
      if (!next_says)
        RequireFewEmptyRows(IntAt(tensor, tensor.size() - 1) - r.input(kFirstInput + i + 1).size());
      layout.levels.push_back(Level::FromSplits(
          ReadSplits(tensor, next_says ? items : IntAt(tensor, tensor.size() - 1))));
    } else {
      std::vector<int64_t> ids = Ints(tensor);
      Require(ids.empty() || (std::ranges::is_sorted(ids) && ids[0] >= 0 && ids.back() < rows),
              "value_rowids must be sorted and in [0, ", rows, ")");
      layout.levels.emplace_back(std::move(ids), Level::RoomFor(tensor.size()));
    }
    rows = layout.levels.back().rows.size();
  }
  MergeDims(rows, rows_of(count), "the numbers of partitioned items and of values");
  return layout;
}

// Fills `output` with copies of `value`, broadcast to `item`, which is the output's last axes.
void FillWithDefault(const Tensor& value, const Shape& item, Tensor& output) {
  Require(BroadcastShapes(value.shape(), item) == item, "default_value of shape ", value.shape(),
          " does not broadcast to the items' shape ", item);
  if (value.size() == 1 || output.size() == 0)
    return FillElements(value, 0, output, 0, output.size());
  const int64_t width = item.elements();
  const Shape strides = Strides(value.shape());
  const Shape item_strides = Strides(item).From(item.rank() - value.rank());
  for (int64_t i = 0; i < width; ++i) {
    int64_t source = 0;
    for (int axis = 0; axis < value.rank(); ++axis) {
      source += i / item_strides[axis] % value.dim(axis) * strides[axis];
    }
    CopyElements(value, source, output, i, 1);
  }
  for (int64_t at = width; at < output.size(); at += width)
    CopyElements(output, 0, output, at, width);
}

// A scalar -1 leaves the whole shape open, and a -1 in a vector one axis.
PartialShape RequestedShape(const Tensor& tensor) {
  if (tensor.rank() == 0 && IntScalar(tensor) == -1) return std::nullopt;
  RequireRank(tensor.shape(), 1, "shape");
  const Shape shape(Ints(tensor));
  for (const int64_t dim : shape) Require(dim >= -1, "shape must not hold ", dim);
  return shape;
}

void ToTensor(RunContext& r, const std::vector<Partition>& partitions) {
  const Tensor& values = r.input(1);
  RequireMinRank(values.shape(), 1, "the values");
  const Layout layout = ReadLayout(r, partitions);
  const int outer_rank = layout.levels.size() + 1;
  const Shape item = values.shape().From(1);
  Shape shape = layout.BoundingShape(values);
  if (const PartialShape requested = RequestedShape(r.input(0))) {
    RequireRank(*requested, shape.rank(), "the result");
    MergeShapes(requested->From(outer_rank), item, "the items' requested and actual shapes");
    for (int axis = 0; axis < outer_rank; ++axis) {
      if ((*requested)[axis] >= 0) shape[axis] = (*requested)[axis];
    }
  }
  Tensor& output = r.Allocate(0, shape);
  FillWithDefault(r.input(2), item, output);
  const int64_t width = item.elements();
  for (int64_t i = 0; i < values.dim(0); ++i) {
    const Shape index = layout.Locate(i);
    int64_t at = 0;
    bool fits = true;
    for (int axis = 0; axis < outer_rank; ++axis) {
      fits &= index[axis] < shape[axis];
      at = at * shape[axis] + index[axis];
    }
    if (fits) CopyElements(values, i * width, output, at * width, width);
  }
}

Kernel PrepareToTensor(PrepareContext& c) {
  auto partitions = ParsePartitions(c.attr("row_partition_types").AsStrings());
  MergeDims(partitions.size(), c.num_inputs() - 3, "the numbers of partition types and tensors");
  if (const Tensor* shape = c.constant(0)) c.Promise(0, RequestedShape(*shape));
  return [partitions = std::move(partitions)](RunContext& r) { ToTensor(r, partitions); };
}

const OpRegistration kOps = {
    {"RaggedTensorToSparse",
     "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T "
     "-> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
     "RAGGED_RANK: int; T: type; Tsplits: type = int64", PrepareToSparse, kAnyShape},
    {"RaggedTensorToTensor",
     "shape: Tshape, values: T, default_value: T, "
     "row_partition_tensors: num_row_partition_tensors*Tindex -> result: T",
     "T: type; Tindex: type; Tshape: type; num_row_partition_tensors: int; "
     "row_partition_types: list(string)",
     PrepareToTensor, kAnyShape},
};

}  // namespace
}  // namespace rillet
