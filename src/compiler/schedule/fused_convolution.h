#pragma once

#include <optional>

#include "cpu/conv/convolution.h"
#include "graph/graph.h"

namespace rillet {

// The sizes and the window of a fused convolution of fixed shapes; empty for any other node, or
// for null. Of the epilogue, only the residual is filled in.
std::optional<cpu::Convolution> FusedConvolution(const Node* node);

}  // namespace rillet
