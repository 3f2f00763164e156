#include "compiler/schedule/strides.h"

#include <algorithm>

#include "compiler/fuse/fused_convolution.h"
#include "compiler/fuse/product.h"
#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"

namespace rillet {
namespace {

const std::vector<int64_t> kOnes = {1, 1, 1, 1};

// Whether all that `reader` does with the output of `source` is to pick pixels by these strides.
bool PicksPixels(const Node& reader, const Node& source, const Attr& strides, const Uses& uses) {
  return FusedConvolution(&reader) && reader.inputs[0].node == &source &&
         std::ranges::count(uses.consumers(&source), &reader) == 1 &&
         reader.inputs[1].fact().shape->Product(0, 2) == 1 &&
         reader.attrs["padding"].AsString() != "EXPLICIT" && reader.attrs["strides"] == strides;
}

// SAME padding depends on the strides, so it is written out before they change.
void FixPadding(Node& conv) {
  const cpu::Window window = FusedConvolution(&conv)->window;
  if (conv.attrs["padding"].AsString() != "SAME" || window.taps() == 1) return;
  const cpu::WindowAxis &ys = window.axes[1], &xs = window.axes[2];
  conv.attrs.Set("padding", "EXPLICIT");
  conv.attrs.Set("explicit_paddings",
                 Attr::ListOf<int64_t>({0, 0, ys.before, ys.after(), xs.before, xs.after(), 0, 0}));
}

void TakeStrides(Graph& graph, Node& conv, const Attr& strides) {
  FixPadding(conv);
  const Shape steps(strides.AsInts());
  const Shape whole = *conv.outputs[0].shape;
  Shape& picked = *conv.outputs[0].shape;
  for (const int axis : {1, 2}) picked[axis] = CeilDiv(whole[axis], steps[axis]);
  conv.attrs.Set("strides", strides);
  if (conv.inputs.size() <= kResidualInput) return;
  Value& residual = conv.inputs[kResidualInput];
  residual = AddLike(graph, conv, "StridedSlice",
                     {residual, AddInts(graph, conv, {0, 0, 0, 0}), AddInts(graph, conv, whole),
                      AddInts(graph, conv, steps)},
                     {}, picked);
}

}  // namespace

void SinkStrides(Graph& graph) {
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  const Attr unit = Attr::ListOf(kOnes);
  for (size_t id = count; id-- > 0;) {
    Node& conv = *graph.nodes()[id];
    if (!FusedConvolution(&conv) || !uses.mergeable(&conv) || uses.consumers(&conv).empty() ||
        conv.attrs["strides"] != unit || conv.attrs["dilations"] != unit)
      continue;
    const auto readers = uses.consumers(&conv);
    if (!FusedConvolution(readers[0])) continue;
    const Attr strides = readers[0]->attrs["strides"];
    if (strides == unit || !std::ranges::all_of(readers, [&](const Node* reader) {
          return PicksPixels(*reader, conv, strides, uses);
        }))
      continue;
    for (Node* reader : readers) reader->attrs.Set("strides", unit);
    TakeStrides(graph, conv, strides);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
