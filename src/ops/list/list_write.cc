// Ops that make a list, or a changed one.
#include "ops/list/list_access.h"

namespace rillet {
namespace {

TensorList& NewList(RunContext& r, DType dtype, const PartialShape& element_shape) {
  const auto list = std::make_shared<TensorList>(dtype, element_shape);
  *r.Allocate(0, {}).data<Handle>() = list;
  return *list;
}

void RequireFits(const TensorList& list, DType dtype, const Shape& shape) {
  Require(list.dtype == dtype, "the list holds ", list.dtype, ", not ", dtype);
  RequireElementShape(shape, list.element_shape);
}

void Push(TensorList& list, Tensor item) {
  RequireFits(list, item.dtype(), item.shape());
  Require(list.max_size < 0 || list.size() < list.max_size, "the list is full at ", list.max_size,
          " elements");
  list.Push(std::move(item));
}

// Input `input`, whose rows are to become elements of `list`.
Tensor KeepRows(RunContext& r, int input, const TensorList& list) {
  Tensor tensor = r.Keep(input);
  RequireMinRank(tensor.shape(), 1, "the tensor");
  RequireFits(list, tensor.dtype(), tensor.shape().From(1));
  return tensor;
}

// The indices are the input after the tensor.
void ScatterRows(RunContext& r, int input, TensorList& list, int64_t max_size) {
  const Tensor tensor = KeepRows(r, input, list);
  const auto indices = VectorInput<int32_t>(r, input + 1, "indices");
  Require(std::ssize(indices) == tensor.dim(0), "shape ", tensor.shape(), " needs ", tensor.dim(0),
          " indices, but got ", indices.size());
  for (int64_t row = 0; row < tensor.dim(0); ++row) {
    const int64_t index = indices[row];
    Require(index >= 0 && index < max_size, "index ", index, " is not in [0, ", max_size, ")");
    if (index >= list.size()) list.Resize(index + 1);
    list.items[index] = Row(tensor, row);
  }
}

void PromiseList(PrepareContext& c, const PartialShape& element_shape) {
  c.Promise(0, Shape(), element_shape);
}

// For input 0 after it gains elements of shape `added`.
void PromiseGrownList(PrepareContext& c, const PartialShape& added) {
  PromiseList(c, CommonElementShape(c.fact(0).element_shape, added));
}

// Elements that were never set read as zeros, but only if their whole shape is known.
void PromiseNewList(PrepareContext& c) {
  const PartialShape shape = ConstantElementShape(c, 0);
  PromiseList(c, c.constant(0) != nullptr && !IsKnown(shape) ? UnwrittenElements() : shape);
}

Kernel PrepareEmpty(PrepareContext& c) {
  PromiseNewList(c);
  return [dtype = c.attr("element_dtype").AsType()](RunContext& r) {
    NewList(r, dtype, ElementShapeFrom(r.input(0))).max_size =
        ScalarInput(r, 1, "max_num_elements");
  };
}

Kernel PrepareReserve(PrepareContext& c) {
  PromiseNewList(c);
  return [dtype = c.attr("element_dtype").AsType()](RunContext& r) {
    NewList(r, dtype, ElementShapeFrom(r.input(0))).Resize(ScalarInput(r, 1, "num_elements"));
  };
}

Kernel PrepareFromTensor(PrepareContext& c) {
  PromiseList(c,
              RefineIfCompatible(WithoutLeadingDim(c.fact(0).shape), ConstantElementShape(c, 1)));
  return [](RunContext& r) {
    TensorList& list = NewList(r, r.input(0).dtype(), ElementShapeFrom(r.input(1)));
    const Tensor tensor = KeepRows(r, 0, list);
    list.Resize(tensor.dim(0));
    for (int64_t row = 0; row < list.size(); ++row) list.items[row] = Row(tensor, row);
  };
}

Kernel PrepareScatter(PrepareContext& c) {
  PromiseList(c, ConstantElementShape(c, 2));
  return [](RunContext& r) {
    TensorList& list = NewList(r, r.input(0).dtype(), ElementShapeFrom(r.input(2)));
    const int64_t size = r.num_inputs() > 3 ? ScalarInput(r, 3, "num_elements") : -1;
    if (size != -1) list.Resize(size);
    ScatterRows(r, 0, list, size == -1 ? kMaxContainerSize : size);
  };
}

Kernel PrepareSplit(PrepareContext& c) {
  PromiseList(c, ConstantElementShape(c, 1));
  return [](RunContext& r) {
    TensorList& list = NewList(r, r.input(0).dtype(), ElementShapeFrom(r.input(1)));
    const Tensor tensor = r.Keep(0);
    for (Tensor& part : SplitRows(tensor, VectorInput<int64_t>(r, 2, "lengths"))) {
      Push(list, std::move(part));
    }
  };
}

Kernel PreparePushBack(PrepareContext& c) {
  PromiseGrownList(c, c.fact(1).shape);
  return [](RunContext& r) {
    TensorList& list = EditList(r);
    Push(list, r.Keep(1));
  };
}

Kernel PrepareSetItem(PrepareContext& c) {
  const bool grows = c.attr("resize_if_index_out_of_bounds").AsBool();
  PromiseGrownList(c, c.fact(2).shape);
  return [grows](RunContext& r) {
    TensorList& list = EditList(r);
    const int64_t index = ScalarInput(r, 1, "index");
    RequireFits(list, r.input(2).dtype(), r.input(2).shape());
    if (grows && index >= list.size()) list.Resize(index + 1);
    Require(index >= 0 && index < list.size(), "index ", index, " is not in a list of ",
            list.size());
    list.items[index] = r.Keep(2);
  };
}

Kernel PrepareScatterInto(PrepareContext& c) {
  PromiseGrownList(c, WithoutLeadingDim(c.fact(1).shape));
  return [](RunContext& r) { ScatterRows(r, 1, EditList(r), kMaxContainerSize); };
}

Kernel PrepareResize(PrepareContext& c) {
  PromiseList(c, std::nullopt);
  return [](RunContext& r) { EditList(r).Resize(ScalarInput(r, 1, "size")); };
}

// Output 0 becomes the lists in input 0, each changed by `change`. As in EditList, one is copied
// only if something else can still see it.
void ChangeEachList(RunContext& r, DType dtype,
                    absl::FunctionRef<void(TensorList& list, int64_t index)> change) {
  Tensor lists = r.Keep(0);
  if (!lists.unique()) lists = lists.Clone();
  for (int64_t i = 0; i < lists.size(); ++i) {
    Handle& handle = lists.data<Handle>()[i];
    const Tensor one = lists.View({}, i);
    const TensorList& list = ListOf(one, dtype);
    if (handle.use_count() > 1) handle = std::make_shared<TensorList>(list);
    change(static_cast<TensorList&>(*handle), i);
  }
  r.SetOutput(0, std::move(lists));
}

Kernel PreparePushBackBatch(PrepareContext&) {
  return [](RunContext& r) {
    const Tensor rows = r.Keep(1);
    RequireMinRank(rows.shape(), 1, "the tensor");
    Require(r.input(0).shape() == Shape{rows.dim(0)}, "shape ", rows.shape(), " needs ",
            rows.dim(0), " lists, but they have shape ", r.input(0).shape());
    ChangeEachList(r, rows.dtype(), [&](TensorList& list, int64_t i) { Push(list, Row(rows, i)); });
  };
}

Kernel PrepareConcatLists(PrepareContext& c) {
  return [dtype = c.attr("element_dtype").AsType()](RunContext& r) {
    MergeShapes(r.input(0).shape(), r.input(1).shape(), "the inputs' shapes");
    ChangeEachList(r, dtype, [&](TensorList& list, int64_t i) {
      const Tensor second = r.input(1).View({}, i);
      const TensorList& tail = ListOf(second, dtype);
      Require(list.element_shape == tail.element_shape, "the lists have the element shapes ",
              ToString(list.element_shape), " and ", ToString(tail.element_shape));
      for (const Tensor& item : tail.items) list.Push(item);
    });
  };
}

constexpr unsigned kKeeps = kAnyShape | kKeepsInputs;
constexpr const char* kDType = "element_dtype: type";
constexpr const char* kDTypeAndShape = "element_dtype: type; shape_type: type";

const OpRegistration kOps = {
    {"EmptyTensorList", "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
     kDTypeAndShape, PrepareEmpty, kAnyShape},
    {"TensorListReserve", "element_shape: shape_type, num_elements: int32 -> handle: variant",
     kDTypeAndShape, PrepareReserve, kAnyShape},
    {"TensorListFromTensor",
     "tensor: element_dtype, element_shape: shape_type -> output_handle: variant", kDTypeAndShape,
     PrepareFromTensor, kKeeps},
    {"TensorListScatter",
     "tensor: element_dtype, indices: int32, element_shape: shape_type -> output_handle: variant",
     kDTypeAndShape, PrepareScatter, kKeeps},
    {"TensorListScatterV2",
     "tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32 "
     "-> output_handle: variant",
     kDTypeAndShape, PrepareScatter, kKeeps},
    {"TensorListSplit",
     "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
     kDTypeAndShape, PrepareSplit, kKeeps},
    {"TensorListPushBack", "input_handle: variant, tensor: element_dtype -> output_handle: variant",
     kDType, PreparePushBack, kKeeps},
    {"TensorListSetItem",
     "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
     "element_dtype: type; resize_if_index_out_of_bounds: bool = false", PrepareSetItem, kKeeps},
    {"TensorListScatterIntoExistingList",
     "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
     kDType, PrepareScatterInto, kKeeps},
    {"TensorListResize", "input_handle: variant, size: int32 -> output_handle: variant", "",
     PrepareResize, kKeeps},
    {"TensorListPushBackBatch",
     "input_handles: variant, tensor: element_dtype -> output_handles: variant", kDType,
     PreparePushBackBatch, kKeeps},
    {"TensorListConcatLists", "input_a: variant, input_b: variant -> output: variant", kDType,
     PrepareConcatLists, kKeeps},
};

}  // namespace
}  // namespace rillet
