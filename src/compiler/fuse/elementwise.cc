#include <algorithm>
#include <set>

#include "compiler/match.h"
#include "compiler/passes.h"
#include "cpu/elementwise/vector_math.h"
#include "graph/chain.h"
#include "graph/op.h"

namespace rillet {
namespace {

bool IsLink(Node& node) {
  if (!node.op->Has(kElementwise) || !IsFloat(node.output())) return false;
  const bool has_kernel =
      node.inputs.size() == 1
          ? cpu::UnaryOpNamed(node.op->name).has_value()
          : node.inputs.size() == 2 && cpu::BinaryOpNamed(node.op->name).has_value();
  return has_kernel && std::ranges::all_of(node.inputs, [&](Value input) {
           return IsFloat(input) && FitsChain(*input.shape(), *node.outputs[0].shape);
         });
}

// The nodes, in order, that only `last` needs and that can be computed with it.
std::vector<Node*> GatherChain(const Rewriter& graph, Node& last) {
  std::vector<Node*> chain;
  // Latest first, so that a node's consumers are decided before it is.
  std::set<int, std::greater<>> candidates = {last.id};
  const auto in_chain = [&](const Node* node) {
    return std::ranges::find(chain, node) != chain.end();
  };
  while (!candidates.empty() && std::ssize(chain) < kMaxChainOps) {
    Node& node = graph.node(candidates.extract(candidates.begin()).value());
    if (&node != &last && !(graph.mergeable(&node) && IsLink(node) &&
                            node.outputs[0].shape == last.outputs[0].shape &&
                            std::ranges::all_of(graph.consumers(&node), in_chain))) {
      continue;
    }
    chain.push_back(&node);
    for (const Value& input : node.inputs) candidates.insert(input.node->id);
  }
  std::ranges::reverse(chain);
  return chain;
}

void Merge(Rewriter& graph, std::vector<Node*> chain) {
  std::vector<Value> inputs;
  for (const Node* node : chain) {
    for (const Value& input : node->inputs) {
      if (std::ranges::count(chain, input.node) + std::ranges::count(inputs, input) == 0)
        inputs.push_back(input);
    }
  }
  std::vector<std::string> ops;
  std::vector<int64_t> operands;
  for (const Node* node : chain) {
    ops.emplace_back(node->op->name);
    for (const Value& input : {node->inputs.front(), node->inputs.back()}) {
      const int64_t position = std::ranges::find(inputs, input) - inputs.begin();
      const bool inner = position == std::ssize(inputs);
      operands.push_back(position +
                         (inner ? std::ranges::find(chain, input.node) - chain.begin() : 0));
    }
  }
  // The step has the last node's name.
  std::ranges::reverse(chain);
  graph.Replace(chain[0]->output(),
                graph.Add(chain, kChainOp, std::move(inputs),
                          {{"ops", Attr::ListOf(ops)}, {"operands", Attr::ListOf(operands)}}));
}

}  // namespace

void FuseElementwise(Rewriter& graph) {
  graph.ForEachBackward([&](Node& node) {
    if (!IsLink(node)) return;
    if (std::vector<Node*> chain = GatherChain(graph, node); chain.size() > 1)
      Merge(graph, std::move(chain));
  });
}

}  // namespace rillet
