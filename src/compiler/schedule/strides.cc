#include <algorithm>

#include "compiler/passes.h"
#include "compiler/schedule/fused_convolution.h"

namespace rillet {
namespace {

const std::vector<int64_t> kOnes = {1, 1, 1, 1};

// Whether all that `reader` does with the output of `source` is to pick pixels by these strides.
bool PicksPixels(const Node& reader, const Node& source, const Attr& strides,
                 const Rewriter& graph) {
  return FusedConvolution(&reader) && reader.inputs[0].node == &source &&
         std::ranges::count(graph.consumers(&source), &reader) == 1 &&
         reader.inputs[1].fact().shape->Product(0, 2) == 1 &&
         reader.attrs["padding"].AsString() != "EXPLICIT" && reader.attrs["strides"] == strides;
}

// The convolution, for only the pixels that these strides pick.
Value Strided(Rewriter& graph, Node& conv, const Attr& strides) {
  Attrs attrs = conv.attrs;
  attrs.Set("strides", strides);
  // SAME padding depends on the strides, so it is written out.
  const cpu::Window window = FusedConvolution(&conv)->window;
  if (attrs["padding"].AsString() == "SAME" && window.taps() > 1) {
    const cpu::WindowAxis &ys = window.axes[1], &xs = window.axes[2];
    attrs.Set("padding", "EXPLICIT");
    attrs.Set("explicit_paddings",
              Attr::ListOf<int64_t>({0, 0, ys.before, ys.after(), xs.before, xs.after(), 0, 0}));
  }
  std::vector<Value> inputs = conv.inputs;
  if (inputs.size() > kResidualInput) {
    const Shape& whole = *conv.outputs[0].shape;
    inputs[kResidualInput] = graph.Add(
        conv, "StridedSlice",
        {graph.Reshaped(inputs[kResidualInput], whole), graph.AddInts(conv, Shape{0, 0, 0, 0}),
         graph.AddInts(conv, whole), graph.AddInts(conv, strides.AsInts())});
  }
  return graph.Add(conv, kFusedConvOp, std::move(inputs), std::move(attrs));
}

}  // namespace

void SinkStrides(Rewriter& graph) {
  const Attr unit = Attr::ListOf(kOnes);
  graph.ForEachBackward([&](Node& conv) {
    if (!conv.Is(kFusedConvOp) || graph.consumers(&conv).empty()) return;
    const std::vector<Node*> readers(graph.consumers(&conv).begin(), graph.consumers(&conv).end());
    if (!readers[0]->Is(kFusedConvOp)) return;
    const Attr strides = readers[0]->attrs["strides"];
    const auto picks = [&](const Node* reader) {
      return PicksPixels(*reader, conv, strides, graph);
    };
    if (strides == unit || !FusedConvolution(&conv) || !graph.mergeable(&conv) ||
        conv.attrs["strides"] != unit || conv.attrs["dilations"] != unit ||
        !std::ranges::all_of(readers, picks))
      return;
    const Value picked = Strided(graph, conv, strides);
    for (Node* reader : readers) {
      std::vector<Value> inputs = reader->inputs;
      inputs[0] = picked;
      Attrs attrs = reader->attrs;
      attrs.Set("strides", unit);
      graph.Replace(reader->output(),
                    graph.Add(*reader, kFusedConvOp, std::move(inputs), std::move(attrs)));
    }
  });
}

}  // namespace rillet
