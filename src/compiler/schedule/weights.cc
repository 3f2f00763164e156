#include <algorithm>

#include "compiler/passes.h"
#include "graph/op.h"

namespace rillet {

void ReadPlainWeights(Graph& graph, const PassContext& context) {
  const auto read = [](Value value) {
    Fact& fact = value.node->outputs[value.index];
    if (fact.weight && !fact.value.valid()) fact.value = fact.weight.Read();
  };
  std::ranges::for_each(graph.results, read);
  for (const auto& node : graph.nodes()) {
    if (std::ranges::none_of(node->inputs, [](Value input) { return bool{input.fact().weight}; }))
      continue;
    const std::vector<Port> ports = node->op->InputPorts(node->attrs);
    for (size_t i = 0; i < ports.size(); ++i) {
      if (context.for_gpu || !ports[i].arg->packed) read(node->inputs[i]);
    }
  }
}

}  // namespace rillet
