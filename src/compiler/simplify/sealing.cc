#include "compiler/simplify/sealing.h"

#include <algorithm>
#include <vector>

#include "graph/op.h"
#include "tensor/stored_weights.h"

namespace rillet {
namespace {

// Their kernels leave input 1 to PackedOp.
constexpr std::string_view kPackingOps[] = {"_RilletConv",
                                            "_RilletConvTranspose",
                                            "Conv2DBackpropInput",
                                            "_RilletMatMul",
                                            "_FusedConv2D",
                                            "_FusedMatMul",
                                            "Conv2D",
                                            "MatMul",
                                            "BatchMatMul",
                                            "BatchMatMulV2",
                                            "BatchMatMulV3"};

bool KernelPacks(const Node& node, size_t input) {
  // Each stage has weights, a scale and a bias.
  if (node.Is("_RilletConvBlock")) return input % 3 == 1 && input + 2 < node.inputs.size();
  return input == 1 && std::ranges::count(kPackingOps, node.op->name) > 0;
}

}  // namespace

bool IsWeightsInput(const Node& node, size_t input) {
  return KernelPacks(node, input) || (input == 1 && node.Is("Einsum"));
}

void SealWeights(Graph& graph, SealedFor users) {
  const auto packs = users == SealedFor::kPasses ? IsWeightsInput : KernelPacks;
  std::vector<bool> read(graph.nodes().size(), users == SealedFor::kOtherDevices);
  for (const Value& result : graph.results) read[result.node->id] = true;
  for (const auto& node : graph.nodes()) {
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      if (!packs(*node, i)) read[node->inputs[i].node->id] = true;
    }
    for (const auto& region : node->regions) SealWeights(const_cast<Graph&>(*region), users);
  }
  for (const auto& node : graph.nodes()) {
    for (Fact& output : node->outputs) {
      if (!output.value.valid()) continue;
      const auto change = !read[node->id] && node->Is(kConstantOp) ? Seal : Unseal;
      output.value = change(std::move(output.value));
    }
  }
}

}  // namespace rillet
