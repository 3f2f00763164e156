// Ops that read a tensor's shape, or give its elements another.
#include <cstring>

#include "ops/op_support.h"

namespace rillet {
namespace {

void WriteInts(const Shape& values, Tensor& to) {
  Dispatch<IndexTypes>(to.dtype(), [&]<class T>() {
    for (int i = 0; i < values.rank(); ++i) {
      Require(std::in_range<T>(values[i]), values[i], " does not fit in ", to.dtype());
      to.data<T>()[i] = static_cast<T>(values[i]);
    }
  });
}

Kernel PrepareShape(PrepareContext& c) {
  struct Pending {
    int index;
    bool allocates;
  };
  std::vector<Pending> pending;
  for (int i = 0; i < c.num_inputs(); ++i) {
    const PartialShape& shape = c.fact(i).shape;
    if (IsKnown(shape)) {
      c.SetConstant(i, IntTensor(c.output_dtype(i), {shape->rank()}, *shape));
      continue;
    }
    if (shape) {
      c.SetShape(i, {shape->rank()});
    } else {
      c.Promise(i, Shape{kUnknownDim});
    }
    pending.push_back({i, !shape});
  }
  if (pending.empty()) return {};
  return [pending = std::move(pending)](RunContext& r) {
    for (const auto [index, allocates] : pending) {
      const Shape& shape = r.input(index).shape();
      WriteInts(shape, allocates ? r.Allocate(index, {shape.rank()}) : r.output(index));
    }
  };
}

// Entry i is the next input's size along axes[i]; or numbers[i], if that axis is -1.
Kernel PrepareDims(PrepareContext& c) {
  const Shape numbers(c.attr("numbers").AsInts()), axes(c.attr("axes").AsInts());
  const auto gather = [numbers, axes](const auto& shape_of) -> PartialShape {
    Shape sizes = numbers;
    for (int i = 0, input = 0; i < axes.rank(); ++i) {
      if (axes[i] < 0) continue;
      const PartialShape shape = shape_of(input++);
      if (!shape || axes[i] >= shape->rank() || (*shape)[axes[i]] < 0) return std::nullopt;
      sizes[i] = (*shape)[axes[i]];
    }
    return sizes;
  };
  const Shape shape = c.attr("scalar").AsBool() ? Shape() : Shape{axes.rank()};
  if (const PartialShape sizes = gather([&](int input) { return c.fact(input).shape; })) {
    c.SetConstant(0, IntTensor(c.output_dtype(0), shape, *sizes));
    return {};
  }
  c.SetShape(0, shape);
  return [gather](RunContext& r) {
    WriteInts(gather([&](int input) { return r.input(input).shape(); }).value(), r.output(0));
  };
}

// `measure` gives a negative number when a partial shape does not settle the answer.
Kernel PrepareMeasure(PrepareContext& c, int64_t (*measure)(const Shape&)) {
  if (const PartialShape& shape = c.fact(0).shape; shape && measure(*shape) >= 0) {
    c.SetConstant(0, IntTensor(c.output_dtype(0), {}, Shape{measure(*shape)}));
    return {};
  }
  c.SetShape(0, {});
  return [measure](RunContext& r) { WriteInts({measure(r.input(0).shape())}, r.output(0)); };
}

Kernel PrepareSize(PrepareContext& c) {
  return PrepareMeasure(c, [](const Shape& shape) { return shape.elements(); });
}

Kernel PrepareRank(PrepareContext& c) {
  return PrepareMeasure(c, [](const Shape& shape) -> int64_t { return shape.rank(); });
}

int64_t ProductOfPositive(const Shape& shape) {
  int64_t product = 1;
  for (const int64_t dim : shape) product = MultiplyDims(product, std::max<int64_t>(dim, 1));
  return product;
}

Kernel PrepareReshape(PrepareContext& c) {
  const Shape& input = c.shape(0);
  Require(c.shape(1).rank() <= 1, "the shape must be a vector, but has shape ", c.shape(1));
  Shape shape(c.ints(1));
  Require(std::ranges::none_of(shape, [](int64_t dim) { return dim < -1; }) &&
              std::ranges::count(shape, -1) <= 1,
          "a shape may hold one -1 and no other negative number, but is ", shape);
  if (input.known()) {
    const Shape requested = shape;
    if (auto* missing = std::ranges::find(shape, -1); missing != shape.end()) {
      // Zeros on both sides cancel.
      const bool has_zero = std::ranges::count(shape, 0) > 0;
      *missing =
          (has_zero ? ProductOfPositive(input) : input.elements()) / ProductOfPositive(shape);
    }
    Require(shape.elements() == input.elements(), "cannot reshape ", input, ", which has ",
            input.elements(), " elements, to ", requested);
  }
  c.SetView(0, 0, shape);
  return {};
}

Kernel PrepareExpandDims(PrepareContext& c) {
  Shape shape = c.shape(0);
  shape.Insert(NormalizeAxis(c.int_scalar(1), shape.rank() + 1), 1);
  c.SetView(0, 0, shape);
  return {};
}

Kernel PrepareSqueeze(PrepareContext& c) {
  const Shape& input = c.shape(0);
  const std::vector<Attr>& axes = c.attr("squeeze_dims").AsList();
  // Any unknown dimension might be 1, so even the rank is open.
  if (axes.empty() && !input.known()) return {};
  bool named[kMaxRank] = {};
  for (const Attr& number : axes) {
    const int axis = NormalizeAxis(number.AsInt(), input.rank());
    Require(Compatible(input[axis], 1), "cannot squeeze axis ", axis, " of shape ", input);
    named[axis] = true;
  }
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input[axis] != 1 : !named[axis]) shape.push_back(input[axis]);
  }
  c.SetView(0, 0, shape);
  return {};
}

Kernel PrepareBitcast(PrepareContext& c) {
  const DType from = c.dtype(0);
  const DType to = c.output_dtype(0);
  Require(IsPlain(from) && IsPlain(to) && to != DType::kBool, "cannot bitcast ", from, " to ", to);
  const auto from_size = static_cast<int64_t>(DTypeSize(from));
  const auto to_size = static_cast<int64_t>(DTypeSize(to));
  Shape shape = c.shape(0);
  if (from_size > to_size) {
    shape.push_back(from_size / to_size);
  } else if (from_size < to_size) {
    Require(shape.rank() > 0 && Compatible(shape.back(), to_size / from_size), "a bitcast from ",
            from, " to ", to, " needs a last dimension of ", to_size / from_size,
            ", but the shape is ", shape);
    shape.Erase(shape.rank() - 1);
  }
  c.SetShape(0, shape);
  return [](RunContext& r) { std::memcpy(r.out(0), r.in(0), r.input(0).bytes()); };
}

const OpRegistration kOps = {
    {"Shape", "input: T -> output: out_type", "T: type; out_type: type = int32", PrepareShape,
     kAnyShape | kReadsShapes},
    {"ShapeN", "input: N*T -> output: N*out_type", "N: int; T: type; out_type: type = int32",
     PrepareShape, kAnyShape | kReadsShapes},
    {"_RilletDims", "inputs: T -> output: out_type",
     "T: list(type); out_type: type; numbers: list(int); axes: list(int); scalar: bool",
     PrepareDims, kAnyShape | kReadsShapes},
    {"Size", "input: T -> output: out_type", "T: type; out_type: type = int32", PrepareSize,
     kAnyShape | kReadsShapes},
    {"Rank", "input: T -> output: int32", "T: type", PrepareRank, kAnyShape | kReadsShapes},
    {"Reshape", "tensor: T, shape: host Tshape -> output: T", "T: type; Tshape: type = int32",
     PrepareReshape, kPartialShapes | kReshapes | kMoves},
    {"ExpandDims", "input: T, dim: host Tdim -> output: T", "T: type; Tdim: type = int32",
     PrepareExpandDims, kPartialShapes | kReshapes | kMoves},
    {"Squeeze", "input: T -> output: T", "T: type; squeeze_dims: list(int) = []", PrepareSqueeze,
     kPartialShapes | kReshapes | kMoves},
    {"Bitcast", "input: T -> output: type", "T: type; type: type", PrepareBitcast, kPartialShapes},
};

}  // namespace
}  // namespace rillet
