#include <algorithm>
#include <optional>

#include "base/shape_rules.h"
#include "compiler/passes.h"
#include "compiler/schedule/loop_editor.h"
#include "compiler/schedule/uses.h"
#include "graph/control_flow.h"
#include "ops/array/strided_slice.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

constexpr const char* kUpdate = "XlaDynamicUpdateSlice";
// Each part costs a walk over the body.
constexpr size_t kMaxParts = 256;

bool IsFixed(Value value) {
  const Fact& fact = value.fact();
  return IsPlain(fact.dtype) && IsKnown(fact.shape) && fact.shape->elements() > 0;
}

const Shape& ShapeOf(Value value) { return *value.fact().shape; }

bool WritesInPlace(const Node& node) {
  return node.Is(kUpdate) || node.Is("TensorScatterUpdate") || node.Is("TensorStridedSliceUpdate");
}

// Whether no control edge starts or ends at the node, so that it may be left out.
bool IsUnordered(const Graph& graph, const Node* node) {
  const auto waits = [&](const auto& other) { return std::ranges::count(other->controls, node); };
  return node->controls.empty() && std::ranges::none_of(graph.nodes(), waits) &&
         std::ranges::count(graph.targets, node) == 0;
}

// Makes the results, and the first `count` nodes, use `to` in place of `from`.
void Redirect(Graph& graph, size_t count, Value from, Value to) {
  for (size_t id = 0; id < count; ++id) std::ranges::replace(graph.nodes()[id]->inputs, from, to);
  std::ranges::replace(graph.results, from, to);
}

// Adjacent elements along each axis of a tensor.
struct Box {
  static Box Whole(const Shape& shape) { return {Shape::Filled(shape.rank(), 0), shape}; }

  Box Along(int axis, int64_t first, int64_t count) const {
    Box box = *this;
    box.start[axis] = first;
    box.size[axis] = count;
    return box;
  }
  Box Without(int axis) const {
    Box box = *this;
    box.start.Erase(axis);
    box.size.Erase(axis);
    return box;
  }
  bool operator==(const Box&) const = default;

  Shape start;
  Shape size;
};

// Null if the selection skips or reverses elements.
std::optional<Box> ToBox(const Selection& selection, const Shape& whole) {
  const Shape strides = Strides(whole);
  Box box = {whole, Shape::Filled(whole.rank(), 1)};
  for (int axis = 0; axis < whole.rank(); ++axis) {
    box.start[axis] = selection.layout.first / strides[axis] % whole[axis];
    for (int own = 0; own < selection.shape.rank(); ++own) {
      if (whole[axis] > 1 && selection.shape[own] > 1 &&
          selection.layout.strides[own] == strides[axis])
        box.size[axis] = selection.shape[own];
    }
  }
  return box.size.elements() == selection.shape.elements() ? std::optional(box) : std::nullopt;
}

int AxisOf(const Node& stack, int rank) { return NormalizeAxis(stack.attrs["axis"].AsInt(), rank); }

// The box of its node's first input that `value` holds, if it is a fixed slice.
std::optional<Box> SlicedBox(Value value) {
  const Node& node = *value.node;
  const auto constant = [](Value input) { return input.fact().value.valid(); };
  if (node.inputs.empty() || !IsFixed(value) || !IsFixed(node.inputs[0]) ||
      !std::all_of(node.inputs.begin() + 1, node.inputs.end(), constant))
    return std::nullopt;
  const Shape& whole = ShapeOf(node.inputs[0]);
  const auto operand = [&](int input) -> const Tensor& { return node.inputs[input].fact().value; };
  if (node.Is("Unpack")) return Box::Whole(whole).Along(AxisOf(node, whole.rank()), value.index, 1);
  if (node.Is("Slice")) return Box{ShapeFromTensor(operand(1)), ShapeOf(value)};
  if (!node.Is("StridedSlice")) return std::nullopt;
  return ToBox(SliceMasks(node.attrs).Select(whole, operand(1), operand(2), operand(3)), whole);
}

Value AddSlice(Graph& graph, const Node& like, Value whole, const Box& box) {
  if (box.size == ShapeOf(whole)) return whole;
  return AddLike(graph, like, "Slice",
                 {whole, AddInts(graph, like, box.start), AddInts(graph, like, box.size)}, {},
                 box.size);
}

Value AddUpdate(Graph& graph, const Node& like, Value whole, Value update, Value start) {
  return AddLike(graph, like, kUpdate, {whole, update, start}, {}, ShapeOf(whole));
}

// An update that drops the end of `joined` along `axis`, and writes it somewhere in the rest.
struct MovedEnd {
  Value joined;
  int axis;
  Box rest;
  Box end;
  Value start;
};

std::optional<MovedEnd> MatchMovedEnd(const Graph& body, Value result) {
  const Node& update = *result.node;
  if (!update.Is(kUpdate) || !IsFixed(result)) return std::nullopt;
  const Value rest = update.inputs[0];
  const Value end = update.inputs[1];
  const std::optional<Box> rest_box = SlicedBox(rest);
  const std::optional<Box> end_box = SlicedBox(end);
  if (!rest_box || !end_box || rest.node->inputs[0] != end.node->inputs[0] ||
      rest_box->size != ShapeOf(rest) || end_box->size != ShapeOf(end) ||
      update.inputs[2].fact().shape != Shape{ShapeOf(rest).rank()} || !IsUnordered(body, &update) ||
      !IsUnordered(body, rest.node) || !IsUnordered(body, end.node))
    return std::nullopt;
  const Value joined = rest.node->inputs[0];
  const Box whole = Box::Whole(ShapeOf(joined));
  for (int axis = 0; axis < whole.size.rank(); ++axis) {
    const int64_t kept = rest_box->size[axis];
    if (*rest_box == whole.Along(axis, 0, kept) &&
        *end_box == whole.Along(axis, kept, whole.size[axis] - kept))
      return MovedEnd{joined, axis, *rest_box, *end_box, update.inputs[2]};
  }
  return std::nullopt;
}

// Moving the end of a stack becomes a stack of such moves.
bool MoveEndsApart(Graph& body, int index) {
  const Node& update = *body.results[index].node;
  const std::optional<MovedEnd> move = MatchMovedEnd(body, body.results[index]);
  if (!move) return false;
  const Node& stack = *move->joined.node;
  if (!stack.Is("Pack") || stack.inputs.size() > kMaxParts ||
      !std::ranges::all_of(stack.inputs, IsFixed) || !IsUnordered(body, &stack))
    return false;
  const int rank = move->rest.size.rank();
  const int axis = AxisOf(stack, rank);
  if (axis == move->axis) return false;

  // Along the stack the update is whole, so its start there is clamped to 0.
  Shape others;
  for (int other = 0; other < rank; ++other) {
    if (other != axis) others.push_back(other);
  }
  const Value start = AddLike(body, update, "Gather", {move->start, AddInts(body, update, others)},
                              {}, {others.rank()});
  std::vector<Value> parts;
  for (const Value& part : stack.inputs) {
    const Value rest = AddSlice(body, update, part, move->rest.Without(axis));
    const Value end = AddSlice(body, update, part, move->end.Without(axis));
    parts.push_back(AddUpdate(body, update, rest, end, start));
  }
  body.results[index] = AddLike(body, stack, "Pack", parts, stack.attrs, move->rest.size);
  return true;
}

// Whether only the body's nodes see the carried value, and it keeps one shape.
bool IsBodysOwn(LoopEditor& editor, int index) {
  const Graph& body = editor.body();
  const Graph& condition = editor.condition();
  const Value arg = body.args[index]->output();
  const Value start = editor.loop().inputs[index];
  const Uses tested(condition);
  return IsFixed(arg) && start.fact().shape == ShapeOf(arg) &&
         body.results[index].fact().shape == ShapeOf(arg) && Uses(body).mergeable(arg.node) &&
         tested.mergeable(condition.args[index]) && tested.consumers(condition.args[index]).empty();
}

// Makes carried value number `index` one that starts as `start`. Returns it, as the body sees it.
Value Restart(LoopEditor& editor, int index, Value start) {
  const Fact fact = {start.dtype(), start.fact().shape};
  editor.loop().inputs[index] = start;
  editor.loop().outputs[index] = fact;
  editor.condition().args[index]->outputs[0] = fact;
  editor.body().args[index]->outputs[0] = fact;
  return editor.body().args[index]->output();
}

// Adds a place for a carried value, which Restart() must fill, and returns its number.
int AddCarried(LoopEditor& editor) {
  Node& loop = editor.loop();
  const auto index = static_cast<int>(loop.outputs.size());
  loop.inputs.emplace(loop.inputs.begin() + index);
  loop.outputs.emplace_back();
  editor.body().results.emplace_back();
  for (Graph* region : {&editor.condition(), &editor.body()}) {
    region->AddArg(loop.name, {});
    std::rotate(region->args.begin() + index, region->args.end() - 1, region->args.end());
  }
  return index;
}

// Whether it is a stack, of stacks perhaps, with a part that is updated.
bool StacksAnUpdate(const Node& stack) {
  std::vector<const Node*> level = {&stack};
  while (!level.empty()) {
    std::vector<const Node*> inner;
    for (const Node* node : level) {
      if (!node->Is("Pack") || !IsFixed(node->inputs[0])) continue;
      for (const Value& part : node->inputs) inner.push_back(part.node);
    }
    if (std::ranges::any_of(inner, [](const Node* node) { return WritesInPlace(*node); }))
      return true;
    if (inner.size() > kMaxParts) break;
    level = std::move(inner);
  }
  return false;
}

// A stack that the body takes apart and stacks again is carried as its parts.
bool CarryPartsApart(Graph& graph, LoopEditor& editor, int index) {
  Graph& body = editor.body();
  const Node& stack = *body.results[index].node;
  if (!stack.Is("Pack") || stack.inputs.size() > kMaxParts || !StacksAnUpdate(stack) ||
      !std::ranges::all_of(stack.inputs, IsFixed) || !IsBodysOwn(editor, index) ||
      !IsUnordered(body, &stack))
    return false;
  const Box whole = Box::Whole(ShapeOf(body.results[index]));
  const int axis = AxisOf(stack, whole.size.rank());
  std::vector<std::pair<Value, Box>> reads;
  const Uses uses(body);
  for (Node* reader : uses.consumers(body.args[index])) {
    if (reader->outputs.empty() || reader->outputs.size() > kMaxParts || !IsUnordered(body, reader))
      return false;
    for (int output = 0; output < std::ssize(reader->outputs); ++output) {
      const std::optional<Box> box = SlicedBox(reader->output(output));
      if (!box || box->size[axis] != 1) return false;
      reads.emplace_back(reader->output(output), *box);
    }
  }

  Node& loop = editor.loop();
  const Value start = loop.inputs[index];
  std::vector<Value> args;
  std::vector<Value> outputs;
  for (const Value& part : stack.inputs) {
    const int place = args.empty() ? index : AddCarried(editor);
    const Value first = AddSlice(graph, loop, start, whole.Along(axis, std::ssize(args), 1));
    args.push_back(Restart(editor, place, Reshaped(graph, first, ShapeOf(part))));
    outputs.push_back(loop.output(place));
    body.results[place] = part;
  }
  const size_t inner_count = body.nodes().size();
  for (const auto& [read, box] : reads) {
    const Value slice = AddSlice(body, *read.node, args[box.start[axis]], box.Without(axis));
    Redirect(body, inner_count, read, Reshaped(body, slice, ShapeOf(read)));
  }
  const size_t outer_count = graph.nodes().size();
  Redirect(graph, outer_count, loop.output(index),
           AddLike(graph, loop, "Pack", outputs, stack.attrs, whole.size));
  return true;
}

// A cache that the body joins with new positions, whose end it then moves, is carried with room for
// them. The join and the move become two writes, and the second runs last, after all that read it.
bool AppendInPlace(Graph& graph, LoopEditor& editor, int index) {
  Graph& body = editor.body();
  const Node& update = *body.results[index].node;
  const std::optional<MovedEnd> move = MatchMovedEnd(body, body.results[index]);
  if (!move) return false;
  Node& join = *move->joined.node;
  if (!join.Is("ConcatV2") || join.inputs.size() != 3 ||
      join.inputs[0] != body.args[index]->output() ||
      join.inputs[1].fact().shape != move->end.size || !IsBodysOwn(editor, index) ||
      Uses(body).only_consumer(body.args[index]) != &join)
    return false;

  Node& loop = editor.loop();
  const Shape longer = ShapeOf(move->joined);
  const Value added = join.inputs[1];
  const Value zero = graph.AddConstant(loop.name, Tensor::Zeros(added.dtype(), {}));
  const Value room = AddLike(graph, loop, "Fill", {AddInts(graph, loop, move->end.size), zero}, {},
                             move->end.size);
  const Value axis = graph.AddConstant(loop.name, Tensor::Scalar(move->axis));
  const Value cache =
      Restart(editor, index,
              AddLike(graph, loop, "ConcatV2", {loop.inputs[index], room, axis}, {}, longer));
  Overwrite(join, AddUpdate(body, join, cache, added, AddInts(body, join, move->end.start)));

  // The start is still clamped to the shorter cache.
  Shape limit = Shape::Filled(longer.rank(), 0);
  limit[move->axis] = move->rest.size[move->axis] - move->end.size[move->axis];
  const Value wide =
      AddLike(body, update, "Cast", {move->start}, {{"DstT", DType::kInt64}}, {longer.rank()});
  const Value start =
      AddLike(body, update, "Minimum", {wide, AddInts(body, update, limit)}, {}, {longer.rank()});
  body.results[index] = AddUpdate(body, update, join.output(), added, start);
  const size_t count = graph.nodes().size();
  Redirect(graph, count, loop.output(index), AddSlice(graph, loop, loop.output(index), move->rest));
  return true;
}

bool IsLoopWithUpdate(const std::unique_ptr<Node>& node) {
  return node->Is(kLoopOp) && std::ranges::any_of(node->regions[1]->nodes(), [](const auto& inner) {
           return WritesInPlace(*inner);
         });
}

}  // namespace

void UpdateCachesInPlace(Graph& graph, const PassContext&) {
  // Each round takes one axis off a stack, so they end.
  for (bool again = std::ranges::any_of(graph.nodes(), IsLoopWithUpdate); again;) {
    again = false;
    EditLoops(graph, [&](LoopEditor& editor) {
      bool changed = false;
      for (int index = 0, count = std::ssize(editor.loop().outputs); index < count; ++index) {
        changed |= MoveEndsApart(editor.body(), index) || CarryPartsApart(graph, editor, index) ||
                   AppendInPlace(graph, editor, index);
      }
      again |= changed;
      return changed;
    });
  }
}

}  // namespace rillet
