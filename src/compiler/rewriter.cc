#include "compiler/rewriter.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/infer.h"
#include "compiler/simplify/control_tokens.h"
#include "compiler/size_origins.h"
#include "graph/control_flow.h"
#include "graph/op.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

bool ReadsOnlySizes(const Node& node) {
  return node.op->Has(kReadsShapes) && SizesRead(node).has_value();
}

bool IsConstantNode(const Node* node) { return node->inputs.empty() && node->Is(kConstantOp); }

}  // namespace

Rewriter::Rewriter(Graph& graph, const PassContext& context)
    : graph_(graph),
      context_(context),
      original_count_(static_cast<int>(graph.nodes().size())),
      uses_(original_count_) {
  for (const Node* arg : graph.args) ++uses_[arg->id].pins;
  for (const Node* target : graph.targets) ++uses_[target->id].pins;
  for (const Value& result : graph.results) ++uses_[result.node->id].pins;
  std::vector<bool> measured(original_count_);
  for (int id = original_count_; id-- > 0;) {
    Uses& uses = uses_[id];
    // Nothing else has its sizes, or it would have gone.
    if (measured[id] && uses.consumers.empty()) ++uses.pins;
    if (uses.pins == 0 && uses.consumers.empty()) continue;
    Link(node(id));
    if (!node(id).op->Has(kReadsShapes)) continue;
    for (const Value& input : node(id).inputs) measured[input.node->id] = true;
  }
  for (Uses& uses : uses_) std::ranges::reverse(uses.consumers);
}

void Rewriter::Link(Node& node) {
  uses_[node.id].live = true;
  for (const Node* control : node.controls) ++uses_[control->id].pins;
  if (ReadsOnlySizes(node)) return;
  for (const Value& input : node.inputs) {
    if (!IsConstantNode(input.node)) uses_[input.node->id].consumers.push_back(&node);
  }
}

void Rewriter::DropIfUnused(Node& node) {
  for (std::vector<Node*> pending = {&node}; !pending.empty();) {
    Node& next = *pending.back();
    pending.pop_back();
    Uses& uses = uses_[next.id];
    if (!uses.live || uses.pins > 0 || !uses.consumers.empty()) continue;
    if (HasTraitWithin(next, kStateful | kChecks)) {
      ++uses.pins;
      orphans_.push_back(&next);
      continue;
    }
    uses.live = false;
    for (Node* control : next.controls) {
      --uses_[control->id].pins;
      pending.push_back(control);
    }
    for (const Value& input : next.inputs) {
      auto& consumers = uses_[input.node->id].consumers;
      if (auto* edge = std::ranges::find(consumers, &next); edge != consumers.end()) {
        consumers.erase(edge);
        pending.push_back(input.node);
      }
    }
  }
}

void Rewriter::ForEach(absl::FunctionRef<void(Node&)> visit) {
  for (int id = 0; id < original_count_; ++id) {
    if (uses_[id].live) visit(node(id));
  }
}

void Rewriter::ForEachBackward(absl::FunctionRef<void(Node&)> visit) {
  for (int id = original_count_; id-- > 0;) {
    if (uses_[id].live) visit(node(id));
  }
}

bool Rewriter::mergeable(const Node* node) const {
  const auto takes_another = [&](const Node* consumer) {
    return std::ranges::any_of(consumer->inputs,
                               [&](Value input) { return input.node == node && input.index > 0; });
  };
  return uses_[node->id].live && uses_[node->id].pins == 0 &&
         (node->outputs.size() == 1 || std::ranges::none_of(consumers(node), takes_another));
}

Node& Rewriter::Adopt(Node& added) {
  uses_.emplace_back();
  Link(added);
  changed_ = true;
  return added;
}

Value Rewriter::Add(std::span<Node* const> merged, std::string_view op, std::vector<Value> inputs,
                    Attrs attrs) {
  Node& added = graph_.Add(merged[0]->name, op, std::move(inputs), std::move(attrs));
  added.device = merged[0]->device;
  for (const Node* old : merged)
    added.controls.insert(added.controls.end(), old->controls.begin(), old->controls.end());
  Tidy(added.controls);
  InferFacts(added, context_.model);
  for (Fact& output : added.outputs) NameOpenDims(output);
  return Adopt(added).output();
}

Value Rewriter::AddConstant(const Node& like, Fact constant) {
  return Adopt(*graph_.AddConstant(like.name, std::move(constant)).node).output();
}

Value Rewriter::AddInts(const Node& like, std::span<const int64_t> values) {
  return AddConstant(like, IntTensor(DType::kInt64, {std::ssize(values)}, values));
}

Value Rewriter::Reshaped(Value value, const Shape& shape, Value sized) {
  if (value.shape() == shape) return value;
  const Node like = {.name = value.node->name, .device = value.node->device};
  Shape numbers = shape;
  std::ranges::replace_if(numbers, IsSymbol, kUnknownDim);
  const auto open = std::ranges::count(numbers, kUnknownDim);
  Value sizes;
  if (open == 0 || (open == 1 && std::ranges::count(numbers, 0) == 0)) {
    sizes = AddInts(like, numbers);
  } else {
    SizeOrigins origins;
    origins.Note(value);
    if (sized) origins.Note(sized);
    Node reader = origins.Reader(like, shape, {DType::kInt64, Shape{shape.rank()}}).value();
    sizes = Adopt(graph_.Append(std::move(reader))).output();
  }
  Node& reshape = graph_.Add(like.name, "Reshape", {value, sizes});
  reshape.device = like.device;
  reshape.outputs[0].shape = shape;
  return Adopt(reshape).output();
}

void Rewriter::Replace(Value old, Value replacement) {
  if (old.dtype() != replacement.dtype() || !Compatible(old.shape(), replacement.shape())) {
    Fail(Code::kInternal, "a pass would replace ", Describe(*old.node), ", which is ", old.dtype(),
         " ", ToString(old.shape()), ", by ", replacement.dtype(), " ",
         ToString(replacement.shape()));
  }
  const auto waits_for = [&](const Node* control) {
    const Node* node = replacement.node;
    while (node->op->Has(kReshapes) && node->controls.empty()) node = node->inputs[0].node;
    return std::ranges::count(node->controls, control) > 0;
  };
  if (!std::ranges::all_of(old.node->controls, waits_for))
    replacement = Add(*old.node, "Identity", {replacement});
  // The users' facts speak of the old symbols.
  if (old.shape() && replacement.node->id >= original_count_ &&
      uses_[replacement.node->id].consumers.empty())
    replacement.node->outputs[replacement.index].shape = old.shape();

  Uses &from = uses_[old.node->id], &to = uses_[replacement.node->id];
  const std::vector<Node*> consumers(from.consumers.begin(), from.consumers.end());
  from.consumers.clear();
  for (Node* consumer : consumers) {
    const auto edge = std::ranges::find(consumer->inputs, old);
    if (edge == consumer->inputs.end()) {
      from.consumers.push_back(consumer);
      continue;
    }
    *edge = replacement;
    if (!IsConstantNode(replacement.node)) to.consumers.push_back(consumer);
  }
  for (auto result = graph_.results.begin(); from.pins > 0 && result != graph_.results.end();
       ++result) {
    if (*result != old) continue;
    *result = replacement;
    --from.pins;
    ++to.pins;
  }
  from.successor = replacement.node;
  changed_ = true;
  DropIfUnused(*old.node);
}

bool Rewriter::Finish() {
  if (!changed_) return false;
  std::vector<Node*> order;
  std::vector<bool> placed(uses_.size());
  SizeOrigins origins;
  const auto is_gone = [&](Value input) { return !uses_[input.node->id].live; };
  // Each node with the number of its next edge.
  std::vector<std::pair<Node*, size_t>> stack;
  const auto place = [&](Node* root) {
    if (!placed[root->id]) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      Node& node = *stack.back().first;
      const size_t edge = stack.back().second++;
      // Without another origin, what is gone stays for its shape's sake.
      if (edge == 0 && ReadsOnlySizes(node) && std::ranges::any_of(node.inputs, is_gone)) {
        if (auto reader = origins.Reader(node, *SizesRead(node), node.outputs[0]))
          node = *std::move(reader);
      }
      if (edge < node.inputs.size() + node.controls.size()) {
        Node* source = edge < node.inputs.size() ? node.inputs[edge].node
                                                 : node.controls[edge - node.inputs.size()];
        if (!placed[source->id]) stack.emplace_back(source, 0);
        continue;
      }
      stack.pop_back();
      placed[node.id] = true;
      order.push_back(&node);
      if (uses_[node.id].live) origins.Note(node);
    }
  };
  for (int id = 0; id < original_count_; ++id) {
    Node* standing = &node(id);
    while (standing != nullptr && !uses_[standing->id].live)
      standing = uses_[standing->id].successor;
    if (standing != nullptr) place(standing);
  }
  for (const Value& result : graph_.results) place(result.node);
  graph_.Keep(order);
  if (Node* trigger = AddTrigger(graph_, std::move(orphans_))) graph_.targets.push_back(trigger);
  graph_.Prune();
  return true;
}

}  // namespace rillet
