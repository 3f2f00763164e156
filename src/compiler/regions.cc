#include "compiler/regions.h"

namespace rillet {

bool ReturnsItsArg(const Graph& body, size_t index) {
  Value value = body.results[index];
  while (value.node->Is("Identity") || value.node->Is("IdentityN"))
    value = value.node->inputs[value.index];
  return value.node == body.args[index];
}

std::vector<bool> UsedArgs(std::span<const Graph* const> regions) {
  std::vector<bool> used_args(regions.front()->args.size());
  for (const Graph* region : regions) {
    std::vector<bool> used(region->nodes().size());
    for (const auto& node : region->nodes()) {
      for (const Value& input : node->inputs) used[input.node->id] = true;
    }
    for (const Value& result : region->results) used[result.node->id] = true;
    for (size_t i = 0; i < used_args.size(); ++i)
      used_args[i] = used_args[i] || used[region->args[i]->id];
  }
  return used_args;
}

void KeepArgs(Graph& region, std::span<const int> kept) {
  std::vector<Node*> args;
  for (int index : kept) args.push_back(region.args[index]);
  region.args = std::move(args);
  region.Prune();
}

void ForEachGraph(Graph& graph, absl::FunctionRef<void(Graph&)> visit) {
  for (std::vector<Graph*> pending = {&graph}; !pending.empty();) {
    Graph& next = *pending.back();
    pending.pop_back();
    visit(next);
    for (const auto& node : next.nodes()) {
      for (const auto& region : node->regions) pending.push_back(const_cast<Graph*>(region.get()));
    }
  }
}

Attr DTypesOf(std::span<const Value> values) {
  std::vector<Attr> dtypes;
  for (const Value& value : values) dtypes.emplace_back(value.dtype());
  return dtypes;
}

}  // namespace rillet
