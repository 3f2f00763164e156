#include "ops/nn/packed_op.h"

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "cpu/norm/batch_norm.h"
#include "graph/described_kernel.h"
#include "tensor/possible_tensor.h"
#include "tensor/reservation.h"
#include "tensor/stored_weights.h"

namespace rillet {
namespace {

Tensor Bytes(size_t count) { return {DType::kUInt8, {static_cast<int64_t>(count)}}; }

void Scale(const float* from, int64_t count, const Tensor& scale, bool rows, float* to) {
  const auto* factors = scale.data<float>();
  const int64_t channels = scale.size();
  const int64_t others = count / channels;
  for (int64_t i = 0; i < (rows ? channels : others); ++i) {
    if (rows) {
      for (int64_t j = 0; j < others; ++j) *to++ = *from++ * factors[i];
    } else {
      for (int64_t j = 0; j < channels; ++j) *to++ = *from++ * factors[j];
    }
  }
}

int ChannelVector(const PrepareContext& c, int input, int64_t channels, std::string_view what) {
  Require(Compatible(c.shape(input), Shape{channels}), what, " must have shape ", Shape{channels},
          ", but has shape ", c.shape(input));
  return input;
}

int Residual(const PrepareContext& c, int input, const Shape& output) {
  MergeShapes(c.shape(input), output, "the shapes of the addend and the output");
  return input;
}

std::optional<cpu::Activation> TensorFlowActivation(std::string_view name) {
  if (name == "GeluExact") return cpu::Activation::kGeluErf;
  if (name == "GeluApproximate") return cpu::Activation::kGeluTanh;
  if (name == "_FusedHardSwish") return cpu::Activation::kHardSwish;
  if (name == "_MklSwish") return cpu::Activation::kSwish;
  return cpu::ActivationFromName(name);
}

}  // namespace

Fusion Fusion::OfRillet(const PrepareContext& c, const Shape& output, int64_t channels) {
  Fusion fusion = {.channels = channels, .alpha = c.attr("alpha").AsFloat()};
  if (c.shape(2).elements() != 0) fusion.scale = ChannelVector(c, 2, channels, "scale");
  if (c.shape(3).elements() != 0) fusion.bias = ChannelVector(c, 3, channels, "bias");
  Require(c.num_inputs() <= 5, "there may be at most one residual");
  if (c.num_inputs() == 5) fusion.residual = Residual(c, 4, output);
  const std::string& name = c.attr("activation").AsString();
  const auto activation = cpu::ActivationFromName(name);
  Require(activation.has_value(), "there is no activation '", name, "'");
  fusion.activation = *activation;
  return fusion;
}

Fusion Fusion::OfTensorFlow(const PrepareContext& c, const Shape& output, int64_t channels) {
  const std::vector<std::string> ops = c.attr("fused_ops").AsStrings();
  Require(!ops.empty(), "fused_ops must not be empty");
  const bool normalizes = ops[0] == "FusedBatchNorm";
  const bool adds = !normalizes && ops.size() > 1 && (ops[1] == "Add" || ops[1] == "AddV2");
  const size_t steps = adds ? 2 : 1;
  const auto activation = TensorFlowActivation(ops.size() > steps ? ops[steps] : "");
  if ((!normalizes && ops[0] != "BiasAdd") || !activation || ops.size() > steps + 1) {
    Fail(Code::kUnimplemented, "fused_ops must be FusedBatchNorm, or BiasAdd and perhaps Add, and ",
         "then perhaps an activation, but is [", absl::StrJoin(ops, ","), "]");
  }
  for (int input = 0; input < c.num_inputs(); ++input) {
    if (c.dtype(input) == DType::kFloat32) continue;
    Fail(Code::kUnimplemented, "fused ops take float32, but got ", c.dtype(input));
  }
  const int arguments = normalizes ? 4 : static_cast<int>(steps);
  Require(c.num_inputs() == 2 + arguments, "fused_ops needs ", arguments,
          " arguments, but there are ", c.num_inputs() - 2);

  Fusion fusion = {.channels = channels,
                   .epsilon = c.attr("epsilon").AsFloat(),
                   .activation = *activation,
                   .alpha = c.attr("leakyrelu_alpha").AsFloat()};
  if (normalizes) {
    for (int input = 2; input < 6; ++input) ChannelVector(c, input, channels, "each statistic");
    fusion.batch_norm = 2;
  } else {
    fusion.bias = ChannelVector(c, 2, channels, "bias");
  }
  if (adds) fusion.residual = Residual(c, 3, output);
  return fusion;
}

std::unique_ptr<cpu::Contraction> CheckedConvolution(const PrepareContext& c,
                                                     const cpu::Convolution& convolution) {
  const DType dtype = c.output_dtype(0);
  const cpu::Window& window = convolution.window;
  RequirePossibleTensor(dtype, {window.input_pixels(), convolution.in_channels});
  RequirePossibleTensor(dtype, {window.output_pixels(), convolution.out_channels});
  // Kernels keep an offset for each tap, though the filter may not exist yet.
  const Shape filter = {window.axes[0].taps, window.axes[1].taps, window.axes[2].taps,
                        convolution.in_channels / convolution.groups, convolution.out_channels};
  RequirePossibleTensor(dtype, filter);
  if (filter.elements() > 0) Reservation().Resize(window.taps() * int64_t{sizeof(int64_t)});
  return cpu::MakeConvolution(c.pool(), dtype, convolution);
}

PackedOp::PackedOp(PrepareContext& c, ScratchPlan& scratch,
                   std::unique_ptr<cpu::Contraction> contraction, const Tensor* constant,
                   const Fusion& fusion)
    : contraction_(std::move(contraction)),
      fusion_(fusion),
      packs_(contraction_->packed_bytes() > 0),
      scales_sums_(contraction_->packing() && contraction_->packing()->lossless()),
      work_at_(scratch.Add(contraction_->scratch_bytes())) {
  if (fusion.batch_norm != Fusion::kAbsent) {
    factors_at_ = scratch.Add(DType::kFloat32, {fusion.channels});
  }
  const bool scales = fusion.scale != Fusion::kAbsent && !scales_sums_;
  const Tensor* scale = scales ? c.constant(fusion.scale) : nullptr;
  if (constant != nullptr) {
    if ((scales || packs_) && scales == (scale != nullptr)) {
      ShareWeights(c, *constant, scale);
      return;
    }
    kept_ = std::make_shared<Tensor>(Unseal(*constant));
  }
  if (!scales && !packs_) return;
  if (scales) scaled_at_ = scratch.Add(DType::kFloat32, c.shape(fusion.weights));
  packed_at_ = scratch.Add(contraction_->packed_bytes());
}

void PackedOp::ShareWeights(PrepareContext& c, const Tensor& weights, const Tensor* scale) {
  const std::shared_ptr<const cpu::Packing>& packing = contraction_->packing();
  const bool rows = fusion_.scales_rows;
  const auto make = [&](const Tensor& plain, std::byte* form) {
    const auto* from = plain.data<float>();
    auto* to = reinterpret_cast<float*>(form);
    if (packing)
      return packing->Pack(c.pool(), from, scale != nullptr ? scale->data<float>() : nullptr, to);
    Tensor scaled;
    if (scale != nullptr) {
      if (!packs_) return Scale(from, plain.size(), *scale, rows, to);
      scaled = Tensor(plain.dtype(), plain.shape());
      Scale(from, plain.size(), *scale, rows, scaled.data<float>());
      from = scaled.data<float>();
    }
    contraction_->Pack(c.pool(), from, to, Bytes(contraction_->scratch_bytes()).data());
  };
  StoredWeights::Recipe recipe = {.layout = contraction_->packed_layout(),
                                  .bytes = packs_ ? contraction_->packed_bytes() : weights.bytes(),
                                  .make = make};
  if (!packing) absl::StrAppend(&recipe.layout, weights.shape(), rows ? "|" : "-");
  if (scale != nullptr) recipe.variant.assign(scale->data<char>(), scale->bytes());
  if (scales_sums_) {
    recipe.undo = [packing](const std::byte* form, float* plain) {
      packing->Unpack(reinterpret_cast<const float*>(form), plain);
    };
  }
  stored_ = StoredWeights::Of(weights);
  kept_ = stored_->Form(recipe);
  arranged_ = kept_->data();
}

const void* PackedOp::ArrangeWeights(RunContext& r, const void* weights) const {
  if (kept_) weights = kept_->data();
  if (fusion_.scale != Fusion::kAbsent && !scales_sums_) {
    auto* scaled = ScratchAt<float>(r, scaled_at_);
    Scale(static_cast<const float*>(weights), r.input(fusion_.weights).size(),
          r.input(fusion_.scale), fusion_.scales_rows, scaled);
    weights = scaled;
  }
  if (!packs_) return weights;
  contraction_->Pack(r.pool(), weights, r.scratch() + packed_at_, r.scratch() + work_at_);
  return r.scratch() + packed_at_;
}

Kernel PackedOp::Describe(const Shape& sums, int64_t terms, Kernel kernel) const {
  const double multiply_adds = static_cast<double>(sums.elements()) * static_cast<double>(terms);
  return DescribedKernel{contraction_->implementation(), multiply_adds, std::move(kernel)};
}

cpu::Contraction::Operands PackedOp::Bind(RunContext& r, const void* input, const void* weights,
                                          void* output) const {
  const auto operand = [&](int index) {
    return index == Fusion::kAbsent ? nullptr : r.in<float>(index);
  };
  return {.input = input,
          .weights = arranged_ != nullptr ? arranged_ : ArrangeWeights(r, weights),
          .output = output,
          .bias = operand(fusion_.bias),
          .residual = operand(fusion_.residual),
          .scale = scales_sums_ ? operand(fusion_.scale) : nullptr};
}

void PackedOp::Run(RunContext& r, const void* input, const void* weights, void* output) const {
  contraction_->Run(r.pool(), Bind(r, input, weights, output), r.scratch() + work_at_);
  if (const int first = fusion_.batch_norm; first != Fusion::kAbsent) {
    auto* sums = static_cast<float*>(output);
    auto* factors = ScratchAt<float>(r, factors_at_);
    const cpu::ChannelView view = {r.output(0).size() / fusion_.channels, fusion_.channels};
    cpu::NormFactors(view.channels, r.in<float>(first), r.in<float>(first + 3), fusion_.epsilon,
                     factors);
    cpu::NormalizeChannels(r.pool(), view, sums, r.in<float>(first + 2), factors,
                           r.in<float>(first + 1), sums);
    cpu::Epilogue{.activation = fusion_.activation, .alpha = fusion_.alpha}.Apply(
        r.pool(), sums, view.outer, view.channels, nullptr, nullptr);
  }
}

}  // namespace rillet
