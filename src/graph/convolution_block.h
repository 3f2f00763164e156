#pragma once

namespace rillet {

// Two or three fused convolutions as one node; see cpu::ConvolutionBlock. Its inputs are the image;
// the stages' filters; each stage's scale and bias; and the last stage's residual, if it has one.
// `depthwise` is the number of the depthwise stage. `windows` has the fields of two cpu::WindowAxis
// for each stage, and `activations` and `alphas` one entry.
inline constexpr const char* kConvBlockOp = "_RilletConvBlock";

}  // namespace rillet
