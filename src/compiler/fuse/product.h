#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/fuse/fuse.h"
#include "compiler/uses.h"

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
inline constexpr std::string_view kFusedTransposeOp = "_RilletConvTranspose";
inline constexpr std::string_view kFusedMatMulOp = "_RilletMatMul";
// Of both, if they have a residual.
inline constexpr size_t kResidualInput = 4;

// Sets what its weights alone say of a product's shape, for when its input's rank is not known, as
// after a resize to a size that is computed.
void InferFromWeights(Node& node);

// Empty unless the node is such a product in float32. Only the CPU takes transposed convolutions,
// and shapes that are known in part.
std::optional<Product> MatchProduct(Node& node, const Uses& uses, FuseFor device);

}  // namespace rillet
