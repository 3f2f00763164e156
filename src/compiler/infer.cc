#include "compiler/infer.h"

#include <algorithm>

#include "base/symbols.h"
#include "compiler/regions.h"
#include "rillet/status.h"

namespace rillet {
namespace {

void Forget(PartialShape& shape) {
  if (shape) std::ranges::replace_if(*shape, IsSymbol, kUnknownDim);
}

}  // namespace

std::optional<Prepared> InferFacts(Node& node, const ModelContext& model) {
  for (Fact& output : node.outputs) output = {output.dtype};
  try {
    std::optional<Prepared> prepared = PrepareOnFacts(node, model, /*shapes_only=*/true);
    if (!prepared) return std::nullopt;
    // Counting throws if a shape is too large.
    for (const OutputPlan& output : prepared->outputs) {
      if (output.fact.shape) CountElements(*output.fact.shape);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i)
      node.outputs[i] = std::move(prepared->outputs[i].fact);
    return prepared;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void NameOpenDims(Fact& fact) {
  // A list outlives the pass of a loop in which a symbol has its meaning.
  Forget(fact.element_shape);
  if (!fact.shape) return;
  for (int64_t& dim : *fact.shape) {
    if (dim < 0 && !Symbols::Current()->Has(dim)) dim = Symbols::Current()->Fresh();
  }
}

void ForgetSymbols(Graph& graph) {
  ForEachGraph(graph, [](Graph& each) {
    for (const auto& node : each.nodes()) {
      for (Fact& output : node->outputs) Forget(output.shape);
    }
  });
}

}  // namespace rillet
