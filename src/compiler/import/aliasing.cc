#include "compiler/import/aliasing.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash_table.h"
#include "graph/op.h"

namespace rillet {
namespace {

bool ChangesItsInput(const Node& node) { return node.op->name.starts_with("Inplace"); }

bool SharesItsInput(const Node& node) {
  constexpr std::string_view kOps[] = {"EnsureShape", "ExpandDims", "Identity",    "IdentityN",
                                       "Reshape",     "Squeeze",    "StopGradient"};
  return std::ranges::count(kOps, node.op->name) > 0;
}

bool ReadsOnlyShapes(const Node& node) {
  constexpr std::string_view kOps[] = {"OnesLike", "Rank", "Shape", "ShapeN", "Size", "ZerosLike"};
  return std::ranges::count(kOps, node.op->name) > 0;
}

// The value whose buffer TensorFlow would give to `value`, for each value that has another's.
using Owners = HashMap<const Fact*, Value>;

Value OwnerOf(Value value, const Owners& owners) {
  const auto found = owners.find(&value.fact());
  return found == owners.end() ? value : found->second;
}

[[noreturn]] void Refuse(const Node& node, std::string_view reason) {
  Fail(Code::kUnimplemented, Describe(node), ": it leaves its input unchanged, but that input ",
       reason, "; use the op's result instead");
}

}  // namespace

void RefuseVisibleAliasing(const Graph& graph) {
  bool found = false;
  for (const auto& node : graph.nodes()) {
    found |= ChangesItsInput(*node);
    for (const auto& region : node->regions) RefuseVisibleAliasing(*region);
  }
  if (!found) return;

  Owners owners;
  HashMap<const Fact*, const Node*> changed_by;
  const auto use = [&](Value value) {
    const auto change = changed_by.find(&OwnerOf(value, owners).fact());
    if (change != changed_by.end()) Refuse(*change->second, "is used again");
  };
  for (const auto& node : graph.nodes()) {
    if (SharesItsInput(*node)) {
      for (size_t i = 0; i < node->outputs.size(); ++i) {
        const Value owner = OwnerOf(node->inputs[i], owners);
        owners[&node->outputs[i]] = owner;
      }
    } else if (!ReadsOnlyShapes(*node)) {
      std::ranges::for_each(node->inputs, use);
    }
    if (!ChangesItsInput(*node)) continue;
    const Value owner = OwnerOf(node->inputs[0], owners);
    if (owner.node->Is("ReadVariableOp")) Refuse(*node, "is a variable's value");
    changed_by[&owner.fact()] = node.get();
  }
  std::ranges::for_each(graph.results, use);
}

}  // namespace rillet
