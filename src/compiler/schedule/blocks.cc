#include "compiler/schedule/blocks.h"

#include "compiler/fuse/fused_convolution.h"
#include "compiler/fuse/product.h"
#include "compiler/rewrite.h"
#include "compiler/uses.h"
#include "compiler/walk.h"
#include "cpu/conv/convolution_block.h"
#include "graph/convolution_block.h"

namespace rillet {
namespace {

// A block takes only constant weights.
std::optional<cpu::Convolution> ConvolutionOf(const Node* node) {
  auto convolution = FusedConvolution(node);
  return convolution && node->inputs[1].fact().value.valid() ? convolution : std::nullopt;
}

void Join(Graph& graph, const std::vector<Node*>& stages, const Node& depthwise) {
  std::vector<Value> inputs = {stages[0]->inputs[0]};
  std::vector<int64_t> windows;
  std::vector<Attr> activations, alphas;
  for (const Node* stage : stages) {
    inputs.insert(inputs.end(), stage->inputs.begin() + 1, stage->inputs.end());
    const cpu::Window window = ConvolutionOf(stage)->window;
    for (const cpu::WindowAxis& axis : {window.axes[1], window.axes[2]}) {
      windows.insert(windows.end(),
                     {axis.input, axis.output, axis.taps, axis.stride, axis.dilation, axis.before});
    }
    activations.push_back(stage->attrs["activation"]);
    alphas.push_back(stage->attrs["alpha"]);
  }
  Attrs attrs = {{"depthwise", stages[0] == &depthwise ? 0 : 1},
                 {"windows", Attr::ListOf(windows)},
                 {"activations", std::move(activations)},
                 {"alphas", std::move(alphas)}};
  Substitute(graph, stages,
             AddLike(graph, depthwise, kConvBlockOp, std::move(inputs), std::move(attrs),
                     *stages.back()->outputs[0].shape));
}

}  // namespace

void FuseBlocks(Graph& graph) {
  using cpu::ConvolutionBlock;
  const Uses uses(graph);
  const size_t count = graph.nodes().size();
  for (size_t id = 0; id < count; ++id) {
    Node& node = *graph.nodes()[id];
    const auto depthwise = ConvolutionOf(&node);
    if (!depthwise || !ConvolutionBlock::TakesDepthwise(*depthwise)) continue;
    std::vector<Node*> stages = {&node};
    Node* producer = node.inputs[0].node;
    if (const auto before = ConvolutionOf(producer);
        before && uses.only_consumer(producer) == &node && ConvolutionBlock::TakesBefore(*before))
      stages.insert(stages.begin(), producer);
    Node* consumer = uses.only_consumer(&node);
    if (const auto after = ConvolutionOf(consumer); after && consumer->inputs[0].node == &node &&
                                                    !depthwise->epilogue.residual &&
                                                    ConvolutionBlock::TakesAfter(*after))
      stages.push_back(consumer);
    if (stages.size() > 1) Join(graph, stages, node);
  }
  if (graph.nodes().size() > count) graph = Extractor::Reordered(graph);
}

}  // namespace rillet
