// Only compiler/ writes this node, so its attributes are trusted.
#include "graph/convolution_block.h"

#include "cpu/conv/convolution_block.h"
#include "cpu/conv/kernels.h"
#include "cpu/gemm/products.h"
#include "graph/described_kernel.h"
#include "ops/nn/packed_op.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

struct Stage {
  cpu::Convolution convolution;
  Fusion fusion;
};

std::vector<Stage> ReadStages(const PrepareContext& c) {
  const std::vector<std::string> activations = c.attr("activations").AsStrings();
  const std::vector<int64_t> windows = c.attr("windows").AsInts();
  const auto count = static_cast<int>(activations.size());
  const auto present = [&](int input) {
    return input < c.num_inputs() && c.shape(input).elements() > 0 ? input : Fusion::kAbsent;
  };
  std::vector<Stage> stages;
  const int64_t* field = windows.data();
  int64_t channels = c.shape(0).back();
  for (int index = 0; index < count; ++index) {
    const int weights = 1 + index, scale = 1 + count + 2 * index;
    const bool depthwise = index == c.attr("depthwise").AsInt();
    cpu::Convolution convolution = {.window = {c.shape(0)[0]},
                                    .in_channels = channels,
                                    .out_channels = depthwise ? channels : c.shape(weights).back(),
                                    .groups = depthwise ? channels : 1};
    for (const int axis : {1, 2}) {
      convolution.window.axes[axis] = {field[0], field[1], field[2], field[3], field[4], field[5]};
      field += 6;
    }
    channels = convolution.out_channels;
    const Fusion fusion = {.channels = channels,
                           .weights = weights,
                           .scale = present(scale),
                           .bias = present(scale + 1),
                           .residual = index + 1 == count ? present(scale + 2) : Fusion::kAbsent,
                           .activation = cpu::ActivationFromName(activations[index]).value(),
                           .alpha = c.attr("alphas").AsFloats()[index]};
    convolution.epilogue = fusion.epilogue();
    stages.push_back({convolution, fusion});
  }
  return stages;
}

// A contraction that wants its weights in the form that the block does.
std::unique_ptr<cpu::Contraction> WeightsLike(const ThreadPool& pool, const cpu::Convolution& c) {
  if (c.groups > 1) return cpu::DepthwiseConvolution(pool, c);
  return cpu::PackedMatMul(pool,
                           cpu::MatMul::Dense(1, c.out_channels, c.window.taps() * c.in_channels));
}

Kernel PrepareBlock(PrepareContext& c) {
  const std::vector<Stage> stages = ReadStages(c);
  const cpu::Convolution& last = stages.back().convolution;
  c.SetShape(0, {last.window.batch, last.window.axes[1].output, last.window.axes[2].output,
                 last.out_channels});
  if (c.shapes_only()) return {};

  const auto middle = static_cast<size_t>(c.attr("depthwise").AsInt());
  cpu::ConvolutionBlock::Stages parts = {.depthwise = stages[middle].convolution};
  if (middle > 0) parts.before = stages[0].convolution;
  if (middle + 1 < stages.size()) parts.after = last;
  const cpu::ConvolutionBlock block(c.pool(), parts);
  ScratchPlan scratch(c);
  const size_t work = scratch.Add(block.scratch_bytes());
  std::vector<PackedOp> sums;
  sums.reserve(stages.size());
  for (const auto& [convolution, fusion] : stages)
    sums.emplace_back(c, scratch, WeightsLike(c.pool(), convolution), c.weight(fusion.weights),
                      fusion);

  return DescribedKernel{
      "banded", block.multiply_adds(), [=](RunContext& r) {
        const auto bind = [&](size_t stage) {
          if (stage >= sums.size()) return cpu::Contraction::Operands();
          return sums[stage].Bind(r, r.in(0), r.in(static_cast<int>(1 + stage)), r.out(0));
        };
        block.Run(
            r.pool(),
            {middle > 0 ? bind(0) : cpu::Contraction::Operands(), bind(middle), bind(middle + 1)},
            ScratchAt<float>(r, work));
      }};
}

const OpRegistration kOps = {
    {kConvBlockOp,
     "input: float32, filters: packed N*float32, vectors: M*float32 -> output: float32",
     "N: int; M: int; depthwise: int; windows: list(int); activations: list(string); alphas: "
     "list(float)",
     PrepareBlock, kConvolves},
};

}  // namespace
}  // namespace rillet
