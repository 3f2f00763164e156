#include "compiler/schedule/fused_convolution.h"

#include "compiler/match.h"
#include "compiler/passes.h"

namespace rillet {

std::optional<cpu::Convolution> FusedConvolution(const Node* node) {
  if (node == nullptr || !node->Is(kFusedConvOp) || !IsFixedFloat(node->outputs[0]) ||
      !IsFixedFloat(node->inputs[0].fact()) || !IsFixedFloat(node->inputs[1].fact()))
    return std::nullopt;
  const Shape& input = *node->inputs[0].fact().shape;
  const Shape& filter = *node->inputs[1].fact().shape;
  const Shape& output = *node->outputs[0].shape;
  cpu::Convolution c = {
      .window = {input[0]},
      .in_channels = input[3],
      .out_channels = output[3],
      .groups = node->attrs["depthwise"].AsBool() ? input[3] : input[3] / filter[2],
      .epilogue = {.residual = node->inputs.size() > kResidualInput}};
  const std::string& padding = node->attrs["padding"].AsString();
  for (const int index : {1, 2}) {
    cpu::WindowAxis& axis = c.window.axes[index];
    axis = {input[index], output[index], filter[index - 1], node->attrs["strides"].AsInts()[index],
            node->attrs["dilations"].AsInts()[index]};
    if (padding == "SAME") axis.before = SamePaddingBefore(axis.input, axis.extent(), axis.stride);
    if (padding == "EXPLICIT") axis.before = node->attrs["explicit_paddings"].AsInts()[2 * index];
  }
  return c;
}

}  // namespace rillet
