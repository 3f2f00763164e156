// Ops that take values out of a list.
#include "ops/list/list_access.h"

namespace rillet {
namespace {

// An element that was never set has the shape that the op is given, whatever the others have.
PartialShape ShapeOfReads(const PrepareContext& c, int shape_input) {
  const PartialShape written = ReadableShape(c.fact(0).element_shape);
  const PartialShape claimed = ConstantElementShape(c, shape_input);
  if (c.constant(shape_input) == nullptr || !Compatible(written, claimed)) return std::nullopt;
  return Refine(written, claimed);
}

// Takes elements from the list in input 0, for an op whose input `shape_input` describes them.
class Reader {
 public:
  Reader(const PrepareContext& c, int shape_input)
      : dtype_(c.attr("element_dtype").AsType()),
        shape_input_(shape_input),
        promised_(ShapeOfReads(c, shape_input)) {}

  // The shape of whatever is read.
  const PartialShape& promised() const { return promised_; }

  const TensorList& List(const RunContext& r) const { return ListOf(r.input(0), dtype_); }

  PartialShape ElementShape(const RunContext& r, const TensorList& list) const {
    return Refine(Refine(list.element_shape, ElementShapeFrom(r.input(shape_input_))), promised_);
  }

  // An element that was never set reads as zeros.
  Tensor Item(const RunContext& r, const TensorList& list, int64_t index) const {
    if (const Tensor& item = At(list, index); item.valid()) {
      RequireElementShape(item.shape(), promised_);
      return item;
    }
    PartialShape shape = ElementShape(r, list);
    if (!IsKnown(shape)) {
      for (const Tensor& other : list.items) {
        if (other.valid()) shape = Refine(shape, other.shape());
      }
    }
    return Tensor::Zeros(dtype_, RequireKnown(shape));
  }

  static const Tensor& At(const TensorList& list, int64_t index) {
    Require(index >= 0 && index < list.size(), "index ", index, " is not in a list of ",
            list.size());
    return list.items[index];
  }

 private:
  DType dtype_;
  int shape_input_;
  PartialShape promised_;
};

Kernel PrepareLength(PrepareContext& c) {
  c.SetShape(0, {});
  return [](RunContext& r) { *r.out<int32_t>(0) = ListOf(r.input(0)).size(); };
}

Kernel PrepareElementShape(PrepareContext& c) {
  return [dtype = c.output_dtype(0)](RunContext& r) {
    const PartialShape& shape = ListOf(r.input(0)).element_shape;
    r.SetOutput(0, shape ? IntTensor(dtype, {shape->rank()}, *shape)
                         : IntTensor(dtype, {}, Shape{kUnknownDim}));
  };
}

Kernel PrepareGetItem(PrepareContext& c) {
  const Reader reader(c, 2);
  c.Promise(0, reader.promised());
  return [reader](RunContext& r) {
    r.SetOutput(0, reader.Item(r, reader.List(r), ScalarInput(r, 1, "index")));
  };
}

Kernel PreparePopBack(PrepareContext& c) {
  const Reader reader(c, 1);
  c.Promise(0, Shape(), c.fact(0).element_shape);
  c.Promise(1, reader.promised());
  return [reader](RunContext& r) {
    const TensorList& list = reader.List(r);
    Require(list.size() > 0, "cannot pop from an empty list");
    r.SetOutput(1, reader.Item(r, list, list.size() - 1));
    EditList(r).items.pop_back();
  };
}

Kernel PrepareStack(PrepareContext& c) {
  const Reader reader(c, 1);
  const int64_t count = std::max(c.attr("num_elements").AsInt(), kUnknownDim);
  c.Promise(0, WithLeadingDim(count, reader.promised()));
  return [reader, count](RunContext& r) {
    const TensorList& list = reader.List(r);
    Require(Compatible(count, list.size()), "expected a list of ", count, ", but it holds ",
            list.size());
    StackItems(r, list.items, reader.ElementShape(r, list));
  };
}

Kernel PrepareGather(PrepareContext& c) {
  const Reader reader(c, 2);
  c.Promise(0, WithLeadingDim(LengthOf(c.fact(1)), reader.promised()));
  return [reader](RunContext& r) {
    const TensorList& list = reader.List(r);
    std::vector<Tensor> items;
    for (const int32_t index : r.input(1).values<int32_t>()) {
      items.push_back(Reader::At(list, index).Borrow());
    }
    StackItems(r, items, reader.ElementShape(r, list));
  };
}

Kernel PrepareConcat(PrepareContext& c) {
  const PartialShape attribute =
      c.num_inputs() == 1 ? c.attr("element_shape").AsShape() : std::nullopt;
  c.Promise(1, Shape{kUnknownDim});
  return [attribute, dtype = c.output_dtype(0)](RunContext& r) {
    const TensorList& list = ListOf(r.input(0), dtype);
    const bool has_inputs = r.num_inputs() > 1;
    const PartialShape claimed = has_inputs ? ElementShapeFrom(r.input(1)) : attribute;
    Require(claimed != Shape() && list.element_shape != Shape(), "cannot concatenate scalars");
    // The length of an unset element is the one that all have, if there is one.
    int64_t length = list.element_shape ? (*list.element_shape)[0] : kUnknownDim;
    if (length < 0 && claimed && has_inputs) length = (*claimed)[0];
    const auto lengths = has_inputs ? r.input(2).values<int64_t>() : std::span<const int64_t>();
    ConcatItems(r, list.items,
                Refine(WithoutLeadingDim(list.element_shape), WithoutLeadingDim(claimed)),
                [&](int64_t i) {
                  if (length >= 0) return length;
                  if (i < std::ssize(lengths)) return lengths[i];
                  for (const Tensor& item : list.items) {
                    if (!item.valid() || item.rank() == 0) continue;
                    if (length >= 0 && length != item.dim(0)) return kUnknownDim;
                    length = item.dim(0);
                  }
                  return length;
                });
  };
}

constexpr const char* kDType = "element_dtype: type";

const OpRegistration kOps = {
    {"TensorListLength", "input_handle: variant -> length: int32", "", PrepareLength, kAnyShape},
    {"TensorListElementShape", "input_handle: variant -> element_shape: shape_type",
     "shape_type: type", PrepareElementShape, kAnyShape},
    {"TensorListGetItem",
     "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype",
     "element_dtype: type; Tshape: type = int32", PrepareGetItem, kAnyShape},
    {"TensorListPopBack",
     "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype",
     kDType, PreparePopBack, kAnyShape | kKeepsInputs},
    {"TensorListStack", "input_handle: variant, element_shape: int32 -> tensor: element_dtype",
     "element_dtype: type; num_elements: int = -1", PrepareStack, kAnyShape},
    {"TensorListGather",
     "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype", kDType,
     PrepareGather, kAnyShape},
    {"TensorListConcat", "input_handle: variant -> tensor: element_dtype, lengths: int64",
     "element_dtype: type; element_shape: shape = ?", PrepareConcat, kAnyShape},
    {"TensorListConcatV2",
     "input_handle: variant, element_shape: shape_type, leading_dims: int64 "
     "-> tensor: element_dtype, lengths: int64",
     "element_dtype: type; shape_type: type", PrepareConcat, kAnyShape},
};

}  // namespace
}  // namespace rillet
