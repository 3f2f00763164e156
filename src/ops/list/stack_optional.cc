// Where gradients keep forward values: stacks for v1 loops, and optionals for v2 branches.
#include <mutex>

#include "ops/list/sequence.h"
#include "tensor/resource_cycles.h"

namespace rillet {
namespace {

struct Stack final : Container {
  static constexpr std::string_view kKind = "a stack";

  Stack(DType dtype, int64_t max_size) : dtype(dtype), max_size(max_size) {}

  const DType dtype;
  // Negative if there is no limit.
  const int64_t max_size;
  std::mutex mutex;
  bool closed = false;
};

void WithStack(const RunContext& r, absl::FunctionRef<void(Stack&)> use) {
  auto& stack = ObjectOf<Stack>(r.input(0));
  const std::scoped_lock lock(stack.mutex);
  Require(!stack.closed, "the stack was closed");
  use(stack);
}

Kernel PrepareStack(PrepareContext& c) {
  return [dtype = c.attr("elem_type").AsType()](RunContext& r) {
    const int64_t max_size = r.num_inputs() > 0 ? ScalarInput(r, 0, "max_size") : -1;
    r.SetOutput(0, HandleTensor(DType::kResource, std::make_shared<Stack>(dtype, max_size)));
  };
}

Kernel PreparePush(PrepareContext& c) {
  c.Promise(0, c.fact(1).shape, c.fact(1).element_shape);
  return [](RunContext& r) {
    const Tensor value = r.Keep(1);
    WithStack(r, [&](Stack& stack) {
      Require(stack.dtype == value.dtype(), "the stack holds ", stack.dtype, ", not ",
              value.dtype());
      Require(stack.max_size < 0 || stack.size() < stack.max_size, "the stack is full at ",
              stack.max_size, " elements");
      RequireNewerResources(value, stack);
      stack.Push(value);
    });
    r.SetOutput(0, value);
  };
}

Kernel PreparePop(PrepareContext&) {
  return [](RunContext& r) {
    WithStack(r, [&](Stack& stack) {
      Require(stack.size() > 0, "cannot pop from an empty stack");
      r.SetOutput(0, stack.items.back());
      stack.items.pop_back();
    });
  };
}

Kernel PrepareClose(PrepareContext&) {
  return [](RunContext& r) {
    WithStack(r, [](Stack& stack) {
      stack.closed = true;
      stack.items.clear();
    });
  };
}

template <bool kHasValue>
Kernel PrepareOptional(PrepareContext& c) {
  c.Promise(0, Shape());
  return [](RunContext& r) {
    auto optional = std::make_shared<Optional>();
    optional->has_value = kHasValue;
    for (int i = 0; i < r.num_inputs(); ++i) optional->Push(r.Keep(i));
    *r.Allocate(0, {}).data<Handle>() = std::move(optional);
  };
}

const Optional& OptionalInput(const RunContext& r) {
  RequireRank(r.input(0).shape(), 0, "the optional");
  return ObjectOf<Optional>(r.input(0));
}

Kernel PrepareHasValue(PrepareContext& c) {
  c.SetShape(0, {});
  return [](RunContext& r) { *r.out<bool>(0) = OptionalInput(r).has_value; };
}

Kernel PrepareGetValue(PrepareContext& c) {
  const std::vector<PartialShape> shapes = c.attr("output_shapes").AsShapes();
  Require(std::ssize(shapes) == c.num_outputs(), "expected ", c.num_outputs(),
          " output shapes, but got ", shapes.size());
  for (int i = 0; i < c.num_outputs(); ++i) c.Promise(i, shapes[i]);
  return [shapes](RunContext& r) {
    const Optional& optional = OptionalInput(r);
    Require(optional.has_value, "the optional has no value");
    Require(optional.size() == r.num_outputs(), "expected ", r.num_outputs(),
            " components, but the optional has ", optional.size());
    for (int i = 0; i < r.num_outputs(); ++i) {
      RequireElementShape(optional.items[i].shape(), shapes[i]);
      r.SetOutput(i, optional.items[i]);
    }
  };
}

constexpr unsigned kUses = kStateful | kAnyShape;
constexpr const char* kStackAttrs = "elem_type: type; stack_name: string = ''";
constexpr const char* kPushAttrs = "T: type; swap_memory: bool = false";

const OpRegistration kOps = {
    {"Stack", "-> handle: ref string", kStackAttrs, PrepareStack, kUses},
    {"StackV2", "max_size: int32 -> handle: resource", kStackAttrs, PrepareStack, kUses},
    {"StackPush", "handle: ref string, elem: T -> output: T", kPushAttrs, PreparePush,
     kUses | kKeepsInputs},
    {"StackPushV2", "handle: resource, elem: T -> output: T", kPushAttrs, PreparePush,
     kUses | kKeepsInputs},
    {"StackPop", "handle: ref string -> elem: elem_type", "elem_type: type", PreparePop, kUses},
    {"StackPopV2", "handle: resource -> elem: elem_type", "elem_type: type", PreparePop, kUses},
    {"StackClose", "handle: ref string ->", "", PrepareClose, kUses},
    {"StackCloseV2", "handle: resource ->", "", PrepareClose, kUses},
    {"OptionalNone", "-> optional: variant", "", PrepareOptional<false>, kAnyShape},
    {"OptionalFromValue", "components: Toutput_types -> optional: variant",
     "Toutput_types: list(type)", PrepareOptional<true>, kAnyShape | kKeepsInputs},
    {"OptionalHasValue", "optional: variant -> has_value: bool", "", PrepareHasValue, kAnyShape},
    {"OptionalGetValue", "optional: variant -> components: output_types",
     "output_types: list(type); output_shapes: list(shape)", PrepareGetValue, kAnyShape},
};

}  // namespace
}  // namespace rillet
