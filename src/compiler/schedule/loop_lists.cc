#include <algorithm>

#include "compiler/passes.h"
#include "compiler/schedule/loop_editor.h"
#include "compiler/schedule/uses.h"
#include "graph/op.h"
#include "tensor/elements.h"
#include "tensor/list.h"

namespace rillet {
namespace {

bool IsFixedAndPlain(const Fact& fact) {
  return IsPlain(fact.dtype) && IsKnown(fact.shape) && fact.shape->elements() > 0;
}

// Whether a list op's `element_shape` input is sure to accept this shape.
bool Describes(Value element_shape, const Shape& shape) {
  const Tensor& dims = element_shape.fact().value;
  if (!dims.valid()) return false;
  if (dims.rank() == 0) return IntAt(dims, 0) == kUnknownDim;
  return dims.rank() == 1 && std::ranges::equal(Ints(dims), shape, [](int64_t dim, int64_t real) {
           return dim == real || dim == kUnknownDim;
         });
}

bool ReadInPlace(LoopEditor& editor, Node& read) {
  const Value list = read.Is("TensorListGetItem") ? editor.Invariant(read.inputs[0]) : Value();
  if (!list || !list.node->Is("TensorListFromTensor") || read.inputs[1].fact().shape != Shape())
    return false;
  const Value sequence = list.node->inputs[0];
  if (!IsFixedAndPlain(sequence.fact()) || sequence.fact().shape->rank() == 0) return false;
  const Shape step = sequence.fact().shape->From(1);
  if (read.outputs[0].dtype != sequence.dtype() || read.outputs[0].shape != step ||
      !Describes(list.node->inputs[1], step) || !Describes(read.inputs[2], step))
    return false;
  std::vector<Node*>& controls = editor.loop().controls;
  controls.insert(controls.end(), list.node->controls.begin(), list.node->controls.end());
  editor.BecomeStep(read, sequence, read.inputs[1]);
  return true;
}

// The length of a constant list that could hold such items and has none yet; else 0.
int64_t EmptyPlaces(const Tensor& constant, const Fact& item) {
  if (constant.dtype() != DType::kVariant || constant.rank() != 0) return 0;
  const auto* list = dynamic_cast<const TensorList*>(constant.data<Handle>()->get());
  const bool suits = list != nullptr && list->dtype == item.dtype &&
                     Compatible(list->element_shape, item.shape) &&
                     std::ranges::none_of(list->items, &Tensor::valid);
  return suits ? list->size() : 0;
}

// The only user of a loop's output, if it has just one.
Node* OnlyUser(const Graph& graph, Value output, const Uses& uses) {
  Node* user = nullptr;
  for (Node* consumer : uses.consumers(output.node)) {
    if (std::ranges::count(consumer->inputs, output) == 0) continue;
    if (user != nullptr) return nullptr;
    user = consumer;
  }
  return std::ranges::count(graph.results, output) == 0 ? user : nullptr;
}

// For the loop's carried value number `index`, which `stack` stacks.
bool StackInPlace(Graph& graph, LoopEditor& editor, int index, Node& stack) {
  Graph& body = editor.body();
  Node& write = *body.results[index].node;
  if (!write.Is("TensorListSetItem") || write.attrs["resize_if_index_out_of_bounds"].AsBool() ||
      write.inputs[1].fact().shape != Shape() || !IsFixedAndPlain(write.inputs[2].fact()))
    return false;
  const Fact item = write.inputs[2].fact();
  Value& start = editor.loop().inputs[index];
  const int64_t length = EmptyPlaces(start.fact().value, item);
  const Uses uses(body);
  if (length == 0 || length > kMaxTensorBytes / 16 / item.shape->elements() ||
      item.shape->rank() == kMaxRank || uses.only_consumer(body.args[index]) != &write ||
      !uses.consumers(&write).empty() || std::ranges::count(body.results, write.output()) != 1 ||
      !Uses(editor.condition()).consumers(editor.condition().args[index]).empty() ||
      stack.outputs[0].dtype != item.dtype || !Describes(stack.inputs[1], *item.shape) ||
      !Compatible(stack.attrs["num_elements"].AsInt(), length))
    return false;

  Fact rows = {item.dtype, item.shape};
  rows.shape->Insert(0, length);
  const std::vector<Node*> start_controls = start.node->controls;
  start = AddLike(graph, stack, "Fill",
                  {AddInts(graph, stack, *rows.shape),
                   graph.AddConstant(stack.name, Tensor::Zeros(item.dtype, {}))},
                  {}, *rows.shape);
  start.node->controls = start_controls;
  for (Fact* fact : {&editor.condition().args[index]->outputs[0], &body.args[index]->outputs[0],
                     &write.outputs[0], &editor.loop().outputs[index], &stack.outputs[0]})
    *fact = rows;
  write.op = FindOp("_RilletSetRow");
  stack.op = FindOp("Identity");
  write.attrs = stack.attrs = {{"T", item.dtype}};
  stack.inputs.resize(1);
  return true;
}

}  // namespace

void ReadListsInPlace(Graph& graph, const PassContext&) {
  EditLoops(graph, [](LoopEditor& editor) {
    bool changed = false;
    for (size_t id = 0, count = editor.body().nodes().size(); id < count; ++id)
      changed |= ReadInPlace(editor, *editor.body().nodes()[id]);
    return changed;
  });
}

void StackListsInPlace(Graph& graph, const PassContext&) {
  const Uses uses(graph);
  EditLoops(graph, [&](LoopEditor& editor) {
    bool changed = false;
    for (int index = 0; index < std::ssize(editor.loop().outputs); ++index) {
      if (editor.loop().outputs[index].dtype != DType::kVariant) continue;
      Node* stack = OnlyUser(graph, editor.loop().output(index), uses);
      if (stack != nullptr && stack->Is("TensorListStack"))
        changed |= StackInPlace(graph, editor, index, *stack);
    }
    return changed;
  });
}

}  // namespace rillet
