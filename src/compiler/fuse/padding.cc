#include "compiler/fuse/padding.h"

#include <algorithm>

#include "compiler/match.h"
#include "compiler/passes.h"

namespace rillet {

std::optional<std::vector<int64_t>> PaddingWithin(Node& pad, int64_t height, int64_t width,
                                                  const Rewriter& graph) {
  if (!pad.Is("Pad") || graph.only_consumer(&pad) == nullptr || !IsFloat(pad.output()))
    return std::nullopt;
  auto amounts = ConstantInts(pad.inputs[1]);
  if (!amounts || amounts->size() != 8) return std::nullopt;
  // Quick kernels want every window to touch the image.
  const Shape window = {1, height, width, 1};
  for (int axis = 0; axis < 4; ++axis) {
    const int64_t before = (*amounts)[2 * axis], after = (*amounts)[2 * axis + 1];
    const int64_t least = LeastSize((*pad.inputs[0].shape())[axis]);
    if (std::max(before, after) >= window[axis] || (least == 0 && before + after >= window[axis]))
      return std::nullopt;
  }
  return amounts;
}

void FusePoolPadding(Rewriter& graph) {
  graph.ForEach([&](Node& pool) {
    if (!pool.Is("MaxPool") || !IsFloat(pool.output()) || IsChannelsFirst(pool) ||
        pool.attrs["padding"].AsString() != "VALID")
      return;
    Node& pad = *pool.inputs[0].node;
    const std::vector<int64_t> taps = pool.attrs["ksize"].AsInts();
    const auto amounts = PaddingWithin(pad, taps[1], taps[2], graph);
    if (!amounts || taps[3] != 1 || !pad.inputs[0].node->IsOneOf({"Relu", "Relu6"})) return;
    Attrs attrs = pool.attrs;
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings", Attr::ListOf(*amounts));
    graph.Replace(pool.output(),
                  graph.Add({{&pool, &pad}}, "MaxPool", {pad.inputs[0]}, std::move(attrs)));
  });
}

}  // namespace rillet
