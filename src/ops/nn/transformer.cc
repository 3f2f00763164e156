// What compiler/ makes of attention and layer normalisation. Only passes write these nodes, so
// their attributes are trusted.
#include "cpu/attention.h"
#include "cpu/norm/layer_norm.h"
#include "graph/described_kernel.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

Kernel PrepareLayerNorm(PrepareContext& c) {
  c.SetShape(0, c.shape(0));
  const int64_t columns = c.shape(0).back();
  return [columns, rows = c.shape(0).elements() / columns,
          epsilon = c.attr("epsilon").AsFloat()](RunContext& r) {
    r.pool().ParallelFor(rows, 30 + 0.5 * columns, [&](int64_t begin, int64_t end) {
      cpu::LayerNorm(r.in<float>(0) + begin * columns, end - begin, columns, r.in<float>(1),
                     r.in<float>(2), epsilon, r.out<float>(0) + begin * columns,
                     /*centered=*/true);
    });
  };
}

cpu::MatMul::Matrices MatricesAt(const Attr& attr) {
  const std::vector<int64_t> strides = attr.AsInts();
  return {.batch = Shape(std::span(strides).first(strides.size() - 2)),
          .row = strides.end()[-2],
          .column = strides.back()};
}

Kernel PrepareAttention(PrepareContext& c) {
  using Kind = cpu::Attention::ScoreStep::Kind;
  c.SetShape(0, *c.attr("shape").AsShape());
  const Shape& scores = *c.attr("scores").AsShape();

  cpu::Attention::Problem problem = {.batch = scores.Slice(0, scores.rank() - 2),
                                     .rows = scores[scores.rank() - 2],
                                     .columns = scores.back(),
                                     .depth = c.attr("depth").AsInt(),
                                     .width = c.attr("width").AsInt(),
                                     .queries = MatricesAt(c.attr("query_strides")),
                                     .keys = MatricesAt(c.attr("key_strides")),
                                     .values = MatricesAt(c.attr("value_strides")),
                                     .output = MatricesAt(c.attr("output_strides")),
                                     .steps = {{Kind::kMultiply, c.attr("scale").AsFloat()}}};
  const bool masks = c.num_inputs() > 3;
  if (masks) {
    problem.steps.push_back({c.dtype(3) == DType::kBool ? Kind::kSelect : Kind::kAdd,
                             c.attr("masked_score").AsFloat(), MatricesAt(c.attr("mask_strides"))});
  }
  const cpu::Attention attention(c.pool(), problem);
  c.ReserveScratch(attention.scratch_bytes());
  return DescribedKernel{"blocked", attention.multiply_adds(), [=](RunContext& r) {
                           attention.Run(r.pool(),
                                         {r.in<float>(0),
                                          r.in<float>(1),
                                          r.in<float>(2),
                                          {nullptr, masks ? r.in(3) : nullptr},
                                          r.out<float>(0)},
                                         r.scratch<float>());
                         }};
}

const OpRegistration kOps = {
    // Over the last axis, for which gamma and beta are vectors.
    {"_RilletLayerNorm", "x: float32, gamma: float32, beta: float32 -> y: float32",
     "epsilon: float", PrepareLayerNorm},
    // cpu::Attention. Each list of strides is for the scores' batch axes and then for a matrix.
    {"_RilletAttention",
     "queries: float32, keys: float32, values: float32, masks: Tmasks -> output: float32",
     "Tmasks: list(type); shape: shape; scores: shape; depth: int; width: int; scale: float; "
     "masked_score: float = 0; query_strides: list(int); key_strides: list(int); "
     "value_strides: list(int); mask_strides: list(int) = []; output_strides: list(int)",
     PrepareAttention},
};

}  // namespace
}  // namespace rillet
