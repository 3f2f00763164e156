// Float32 kernels for the less common kinds of convolution. Each is null for a case that it does
// not cover. bench/kernels compares them with oneDNN's.
#pragma once

#include "cpu/conv/convolution.h"

namespace rillet::cpu {

// The input's gradient of a 2-D convolution with one group, with any epilogue.
std::unique_ptr<Contraction> TransposedConvolution(const ThreadPool& pool, const Convolution& c);

// A depthwise convolution with several filters for each channel.
std::unique_ptr<Contraction> MultipliedDepthwise(const ThreadPool& pool, const Convolution& c);

// Groups with as many inputs as outputs, two or more of which fill a vector exactly.
std::unique_ptr<Contraction> GroupedConvolution(const ThreadPool& pool, const Convolution& c);

// At most two vectors of output channels. It gains where each sum has few terms.
std::unique_ptr<Contraction> SmallDepthConvolution(const ThreadPool& pool, const Convolution& c);

}  // namespace rillet::cpu
