#include "compiler/fuse/elementwise.h"

#include <algorithm>
#include <set>

#include "compiler/simplify/control_tokens.h"
#include "compiler/uses.h"
#include "cpu/elementwise/vector_math.h"
#include "graph/chain.h"
#include "graph/op.h"

namespace rillet {
namespace {

bool FitsChain(const Fact& input, const Shape& output) {
  if (input.dtype != DType::kFloat32 || !IsKnown(input.shape)) return false;
  Shape dims = *input.shape;
  if (dims.elements() == output.elements()) return true;
  while (dims.rank() > 0 && dims[0] == 1) dims.Erase(0);
  return dims.elements() <= kMaxChainPeriod && dims == output.From(output.rank() - dims.rank());
}

bool IsLink(const Node& node) {
  const bool elementwise =
      node.inputs.size() == 1
          ? cpu::UnaryOpNamed(node.op->name).has_value()
          : node.inputs.size() == 2 && cpu::BinaryOpNamed(node.op->name).has_value();
  if (!elementwise || node.outputs[0].dtype != DType::kFloat32 || !IsKnown(node.outputs[0].shape))
    return false;
  if (const Attr* format = node.attrs.Find("data_format");
      format != nullptr && format->AsString() != "NHWC")
    return false;
  const Shape& shape = *node.outputs[0].shape;
  return shape.elements() > 0 && std::ranges::all_of(node.inputs, [&](Value input) {
           return FitsChain(input.fact(), shape);
         });
}

// The nodes, in order, that only `last` needs and that can be computed with it.
std::vector<Node*> GatherChain(const Graph& graph, Node& last, const Uses& uses) {
  std::vector<Node*> chain;
  // Latest first, so that a node's consumers are decided before it is.
  std::set<int, std::greater<>> candidates = {last.id};
  const auto in_chain = [&](const Node* node) {
    return std::ranges::find(chain, node) != chain.end();
  };
  while (!candidates.empty() && std::ssize(chain) < kMaxChainOps) {
    Node& node = *graph.nodes()[candidates.extract(candidates.begin()).value()];
    if (&node != &last &&
        !(uses.mergeable(&node) && IsLink(node) && node.outputs[0].shape == last.outputs[0].shape &&
          std::ranges::all_of(uses.consumers(&node), in_chain))) {
      continue;
    }
    chain.push_back(&node);
    for (const Value& input : node.inputs) candidates.insert(input.node->id);
  }
  std::ranges::reverse(chain);
  return chain;
}

// The last node becomes the whole chain.
void Merge(const std::vector<Node*>& chain) {
  Node& last = *chain.back();
  Node merged{.name = last.name,
              .op = FindOp(kChainOp),
              .outputs = last.outputs,
              .device = last.device,
              .id = last.id};
  for (const Node* node : chain) {
    merged.controls.insert(merged.controls.end(), node->controls.begin(), node->controls.end());
    for (const Value& input : node->inputs) {
      if (std::ranges::count(chain, input.node) + std::ranges::count(merged.inputs, input) == 0)
        merged.inputs.push_back(input);
    }
  }
  Tidy(merged.controls);
  std::vector<std::string> ops;
  std::vector<int64_t> operands;
  for (const Node* node : chain) {
    ops.emplace_back(node->op->name);
    for (const Value& input : {node->inputs.front(), node->inputs.back()}) {
      const int64_t position = std::ranges::find(merged.inputs, input) - merged.inputs.begin();
      const bool inner = position == std::ssize(merged.inputs);
      operands.push_back(position +
                         (inner ? std::ranges::find(chain, input.node) - chain.begin() : 0));
    }
  }
  merged.attrs = {{"N", std::ssize(merged.inputs)},
                  {"shape", last.outputs[0].shape},
                  {"ops", Attr::ListOf(ops)},
                  {"operands", Attr::ListOf(operands)}};
  last = std::move(merged);
}

}  // namespace

void FuseChains(Graph& graph) {
  const Uses uses(graph);
  std::vector<bool> merged(graph.nodes().size());
  for (size_t id = merged.size(); id-- > 0;) {
    Node& node = *graph.nodes()[id];
    if (merged[id] || !IsLink(node)) continue;
    const std::vector<Node*> chain = GatherChain(graph, node, uses);
    if (chain.size() < 2) continue;
    for (const Node* link : chain) merged[link->id] = true;
    Merge(chain);
  }
  graph.Prune();
}

}  // namespace rillet
