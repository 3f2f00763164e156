#include "compiler/fuse/padding.h"

#include "compiler/rewrite.h"
#include "compiler/simplify/control_tokens.h"
#include "tensor/elements.h"

namespace rillet {

std::optional<std::vector<int64_t>> PaddingWithin(const Node& pad, int64_t height, int64_t width,
                                                  const Uses& uses) {
  if (!pad.Is("Pad") || uses.only_consumer(&pad) == nullptr ||
      !IsFixedFloat(pad.inputs[0].fact()) || !IsFixedFloat(pad.outputs[0]) ||
      pad.inputs[1].fact().value.size() != 8) {
    return std::nullopt;
  }
  std::vector<int64_t> amounts = Ints(pad.inputs[1].fact().value);
  const Shape window = {1, height, width, 1};
  // Quick kernels want every window to touch the image.
  for (int i = 0; i < 8; ++i) {
    if (amounts[i] >= window[i / 2]) return std::nullopt;
  }
  return amounts;
}

void AbsorbPoolPadding(Graph& graph) {
  const Uses uses(graph);
  bool changed = false;
  for (const auto& pool : graph.nodes()) {
    if (!pool->Is("MaxPool") || !IsFixedFloat(pool->outputs[0]) ||
        pool->attrs["padding"].AsString() != "VALID" ||
        pool->attrs["data_format"].AsString() != "NHWC")
      continue;
    const Node& pad = *pool->inputs[0].node;
    const std::vector<int64_t> taps = pool->attrs["ksize"].AsInts();
    const auto amounts = PaddingWithin(pad, taps[1], taps[2], uses);
    if (!amounts || taps[3] != 1 ||
        !(pad.inputs[0].node->Is("Relu") || pad.inputs[0].node->Is("Relu6")))
      continue;
    pool->inputs[0] = pad.inputs[0];
    pool->attrs.Set("padding", "EXPLICIT");
    pool->attrs.Set("explicit_paddings", Attr::ListOf(*amounts));
    pool->controls.insert(pool->controls.end(), pad.controls.begin(), pad.controls.end());
    Tidy(pool->controls);
    changed = true;
  }
  if (changed) graph.Prune();
}

}  // namespace rillet
