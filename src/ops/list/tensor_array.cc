// TensorArray: the write-once array of graphs with v1 control flow. It lives as long as its handle.
#include <mutex>
#include <optional>

#include "cpu/elementwise/combine.h"
#include "ops/list/sequence.h"
#include "tensor/resource_cycles.h"

namespace rillet {
namespace {

// Hold `mutex` to use one.
class TensorArray final : public Container {
 public:
  static constexpr std::string_view kKind = "a TensorArray";

  struct Options {
    DType dtype;
    PartialShape element_shape;
    bool grows = false;
    bool clears_after_read = true;
    bool identical_shapes = false;
    // Its writes to one index add up, and what was never written reads as zeros.
    bool is_gradient = false;
  };

  TensorArray(const Options& options, int64_t size) : options_(options) { Grow(size); }

  const Options& options() const { return options_; }

  void RequireOpen() const { Require(!closed_, "the TensorArray was closed"); }
  void RequireDType(DType dtype) const {
    Require(dtype == options_.dtype, "the TensorArray holds ", options_.dtype, ", not ", dtype);
  }

  void NoteSplit() {
    if (!options_.is_gradient) split_size_ = size();
  }
  // The gradient of a split is a concatenation, which leaves out what the array gained later.
  int64_t ConcatSize() const { return options_.is_gradient && split_size_ ? *split_size_ : size(); }

  void Close() {
    closed_ = true;
    items.clear();
  }

  void Write(int64_t index, Tensor value) {
    RequireDType(value.dtype());
    RequireNewerResources(value, *this);
    if (options_.grows && index >= size()) Grow(index + 1);
    State& state = StateAt(index);
    RequireElementShape(value.shape(), options_.element_shape);
    if (options_.identical_shapes) options_.element_shape = value.shape();
    Require(!state.read, "index ", index, " cannot be written after it was read");
    Require(!state.shape || options_.is_gradient, "index ", index, " was already written");
    RequireElementShape(value.shape(), state.shape);
    state.shape = value.shape();
    Tensor& item = items[index];
    if (!item.valid()) {
      item = std::move(value);
      return;
    }
    if (!item.unique()) item = item.Clone();
    cpu::FindCombiner(cpu::Combine::kAdd, item.dtype())(item.data(), value.data(), item.size());
  }

  // `claimed` is what the reader knows of the element's shape.
  Tensor Read(int64_t index, const PartialShape& claimed = {}) {
    if (options_.is_gradient && index >= size()) Grow(index + 1);
    State& state = StateAt(index);
    Require(
        !state.read || !options_.clears_after_read, "index ", index,
        " was cleared when it was first read; make the TensorArray with clear_after_read=False");
    if (!state.shape) state.shape = RequireKnown(Refine(options_.element_shape, claimed));
    state.read = true;
    if (!items[index].valid()) return Tensor::Zeros(options_.dtype, *state.shape);
    return options_.clears_after_read ? std::exchange(items[index], {}) : items[index];
  }

  // The gradient that `source` accumulates; its elements' shapes are ours after `prefix`.
  Handle Gradient(const std::string& source, const Shape& prefix) {
    options_.grows = false;
    for (const auto& [name, gradient] : gradients_) {
      if (name == source) return gradient;
    }
    const auto extend = [&](const PartialShape& shape) -> PartialShape {
      if (!shape) return std::nullopt;
      Shape extended = prefix;
      extended.Append(*shape);
      return extended;
    };
    constexpr int kMaxOrder = 100;
    Require(order_ < kMaxOrder, "gradients nest deeper than the limit of ", kMaxOrder);
    auto gradient =
        std::make_shared<TensorArray>(Options{.dtype = options_.dtype,
                                              .element_shape = extend(options_.element_shape),
                                              .identical_shapes = options_.identical_shapes,
                                              .is_gradient = true},
                                      size());
    gradient->order_ = order_ + 1;
    gradient->split_size_ = split_size_;
    for (int64_t i = 0; i < size(); ++i) gradient->states_[i].shape = extend(states_[i].shape);
    return gradients_.emplace_back(source, std::move(gradient)).second;
  }

  void Grow(int64_t size) {
    Resize(size);
    try {
      states_.resize(size);
    } catch (...) {
      // The array may outlive this run, and every item must have its state.
      Resize(std::ssize(states_));
      throw;
    }
  }

  std::mutex mutex;

 private:
  struct State {
    // Set by the first write or read, and kept for gradients when the value is cleared.
    PartialShape shape;
    bool read = false;
  };

  State& StateAt(int64_t index) {
    Require(index >= 0 && index < size(), "index ", index, " is not in a TensorArray of ", size());
    return states_[index];
  }

  Options options_;
  std::vector<State> states_;
  std::vector<std::pair<std::string, Handle>> gradients_;
  std::optional<int64_t> split_size_;
  int order_ = 0;
  bool closed_ = false;
};

// The open TensorArray of input 0, for the length of one kernel.
class Locked {
 public:
  explicit Locked(const RunContext& r)
      : array_(ObjectOf<TensorArray>(r.input(0))), lock_(array_.mutex) {
    array_.RequireOpen();
  }
  TensorArray* operator->() const { return &array_; }

 private:
  TensorArray& array_;
  std::scoped_lock<std::mutex> lock_;
};

// A flow exists only to order the ops on one array, so it is the last output and its value is 0.
void PromiseFlow(PrepareContext& c) { c.SetShape(c.num_outputs() - 1, {}); }
void SetFlow(RunContext& r) { *r.out<float>(r.num_outputs() - 1) = 0; }

Kernel PrepareCreate(PrepareContext& c) {
  const TensorArray::Options options = {
      .dtype = c.attr("dtype").AsType(),
      .element_shape = c.attr("element_shape").AsShape(),
      .grows = c.attr("dynamic_size").AsBool(),
      .clears_after_read = c.attr("clear_after_read").AsBool(),
      .identical_shapes = c.attr("identical_element_shapes").AsBool()};
  c.Promise(0, Shape(), options.element_shape);
  PromiseFlow(c);
  return [options](RunContext& r) {
    *r.Allocate(0, {}).data<Handle>() =
        std::make_shared<TensorArray>(options, ScalarInput(r, 0, "size"));
    SetFlow(r);
  };
}

Kernel PrepareGradient(PrepareContext& c) {
  c.Promise(0, Shape());
  PromiseFlow(c);
  return [source = c.attr("source").AsString()](RunContext& r) {
    const Shape prefix = r.num_inputs() > 2 ? ShapeFromTensor(r.input(2)) : Shape();
    *r.Allocate(0, {}).data<Handle>() = Locked(r)->Gradient(source, prefix);
    SetFlow(r);
  };
}

Kernel PrepareWrite(PrepareContext& c) {
  PromiseFlow(c);
  return [](RunContext& r) {
    Locked(r)->Write(ScalarInput(r, 1, "index"), r.Keep(2));
    SetFlow(r);
  };
}

Kernel PrepareScatter(PrepareContext& c) {
  PromiseFlow(c);
  return [](RunContext& r) {
    const auto indices = VectorInput<int32_t>(r, 1, "indices");
    const Tensor value = r.Keep(2);
    Require(value.rank() > 0 && value.dim(0) == std::ssize(indices), indices.size(),
            " indices need as many rows, but the value has shape ", value.shape());
    const Locked array(r);
    for (int64_t row = 0; row < value.dim(0); ++row) array->Write(indices[row], Row(value, row));
    SetFlow(r);
  };
}

Kernel PrepareSplit(PrepareContext& c) {
  PromiseFlow(c);
  return [](RunContext& r) {
    std::vector<Tensor> parts = SplitRows(r.Keep(1), VectorInput<int64_t>(r, 2, "lengths"));
    const int64_t count = std::ssize(parts);
    const Locked array(r);
    Require(count == array->size() || (array->options().grows && count > array->size()),
            "a TensorArray of ", array->size(), " cannot be split into ", count);
    for (int64_t i = 0; i < count; ++i) array->Write(i, std::move(parts[i]));
    array->NoteSplit();
    SetFlow(r);
  };
}

Kernel PrepareRead(PrepareContext& c) {
  const PartialShape& promised = c.fact(0).element_shape;
  c.Promise(0, promised);
  return [promised](RunContext& r) {
    r.SetOutput(0, Locked(r)->Read(ScalarInput(r, 1, "index")));
    RequireElementShape(r.output(0).shape(), promised);
  };
}

Kernel PrepareGather(PrepareContext& c) {
  const PartialShape& claimed = c.attr("element_shape").AsShape();
  const PartialShape promised = RefineIfCompatible(claimed, c.fact(0).element_shape);
  c.Promise(0, WithLeadingDim(LengthOf(c.fact(1)), promised));
  return [promised, dtype = c.output_dtype(0)](RunContext& r) {
    const Locked array(r);
    array->RequireDType(dtype);
    std::vector<Tensor> items;
    for (const int32_t index : VectorInput<int32_t>(r, 1, "indices")) {
      items.push_back(array->Read(index, promised));
    }
    StackItems(r, items, Refine(promised, array->options().element_shape));
  };
}

Kernel PrepareConcat(PrepareContext& c) {
  const PartialShape& rest = c.attr("element_shape_except0").AsShape();
  c.Promise(0, WithLeadingDim(kUnknownDim, rest));
  c.Promise(1, Shape{kUnknownDim});
  return [rest, dtype = c.output_dtype(0)](RunContext& r) {
    const Locked array(r);
    array->RequireDType(dtype);
    std::vector<Tensor> items(array->ConcatSize());
    for (int64_t i = 0; i < std::ssize(items); ++i) items[i] = array->Read(i);
    ConcatItems(r, items, rest, [](int64_t) { return kUnknownDim; });
  };
}

Kernel PrepareSize(PrepareContext& c) {
  c.SetShape(0, {});
  return [](RunContext& r) { *r.out<int32_t>(0) = Locked(r)->size(); };
}

Kernel PrepareClose(PrepareContext&) {
  return [](RunContext& r) { Locked(r)->Close(); };
}

constexpr unsigned kUses = kStateful | kAnyShape;
constexpr unsigned kKeeps = kUses | kKeepsInputs;

const OpRegistration kOps = {
    {"TensorArrayV3", "size: int32 -> handle: resource, flow: float32",
     "dtype: type; element_shape: shape = ?; dynamic_size: bool = false; "
     "clear_after_read: bool = true; identical_element_shapes: bool = false; "
     "tensor_array_name: string = ''",
     PrepareCreate, kUses},
    {"TensorArrayGradV3",
     "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32",
     "source: string", PrepareGradient, kUses},
    {"TensorArrayGradWithShape",
     "handle: resource, flow_in: float32, shape_to_prepend: int32 "
     "-> grad_handle: resource, flow_out: float32",
     "source: string", PrepareGradient, kUses},
    {"TensorArrayWriteV3",
     "handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32", "T: type",
     PrepareWrite, kKeeps},
    {"TensorArrayScatterV3",
     "handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32", "T: type",
     PrepareScatter, kKeeps},
    {"TensorArraySplitV3",
     "handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32", "T: type",
     PrepareSplit, kKeeps},
    {"TensorArrayReadV3", "handle: resource, index: int32, flow_in: float32 -> value: dtype",
     "dtype: type", PrepareRead, kUses},
    {"TensorArrayGatherV3", "handle: resource, indices: int32, flow_in: float32 -> value: dtype",
     "dtype: type; element_shape: shape = ?", PrepareGather, kUses},
    {"TensorArrayConcatV3", "handle: resource, flow_in: float32 -> value: dtype, lengths: int64",
     "dtype: type; element_shape_except0: shape = ?", PrepareConcat, kUses},
    {"TensorArraySizeV3", "handle: resource, flow_in: float32 -> size: int32", "", PrepareSize,
     kUses},
    {"TensorArrayCloseV3", "handle: resource ->", "", PrepareClose, kUses},
};

}  // namespace
}  // namespace rillet
