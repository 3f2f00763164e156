#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "passes/uses.h"

namespace rillet {

// A convolution or matrix product with constant weights, as a fused op would take it.
struct Product {
  std::string_view op;
  Value input;
  Tensor weights;
  Attrs attrs;
  // The output is rows of this many channels.
  int64_t channels = 0;
  // The nodes that it stands for, the product itself last.
  std::vector<Node*> nodes;
};

inline constexpr std::string_view kFusedConvOp = "_RilletConv";
inline constexpr std::string_view kFusedMatMulOp = "_RilletMatMul";

// Empty unless the node is such a product in float32, with known shapes.
std::optional<Product> MatchProduct(Node& node, const Uses& uses);

}  // namespace rillet
