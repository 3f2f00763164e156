#include "compiler/fuse/product.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/fuse/padding.h"
#include "compiler/rewrite.h"

namespace rillet {
namespace {

// A zero Pad of the height and width becomes the convolution's own padding.
void AbsorbPad(Product& conv, const Uses& uses) {
  Node* pad = conv.input.node;
  if (conv.attrs["padding"].AsString() != "VALID") return;
  const auto amounts = PaddingWithin(*pad, conv.weights.dim(0), conv.weights.dim(1), uses);
  if (!amounts) return;
  conv.input = pad->inputs[0];
  conv.attrs.Set("padding", "EXPLICIT");
  conv.attrs.Set("explicit_paddings", Attr::ListOf(*amounts));
  conv.nodes.insert(conv.nodes.begin(), pad);
}

void CopySliding(const Node& node, Product& conv) {
  for (const char* name : {"strides", "dilations", "padding", "explicit_paddings"})
    conv.attrs.Set(name, node.attrs[name]);
}

std::optional<Product> MatchTransposed(Node& node) {
  const Tensor& weights = node.inputs[1].fact().value;
  const std::vector<int64_t> strides = node.attrs["strides"].AsInts();
  if (!weights.valid() || !node.inputs[0].fact().value.valid() || !IsFixedFloat(node.outputs[0]) ||
      !IsFixedFloat(node.inputs[1].fact()) || !IsFixedFloat(node.inputs[2].fact()) ||
      node.attrs["data_format"].AsString() != "NHWC" || weights.rank() != 4 ||
      weights.dim(2) != node.outputs[0].shape->back() || std::ranges::count(strides, 1) == 4)
    return std::nullopt;
  Product conv{kFusedTransposeOp, node.inputs[2], weights, {{"shape", node.outputs[0].shape}},
               weights.dim(2),    {&node}};
  CopySliding(node, conv);
  return conv;
}

std::optional<Product> MatchConv(Node& node, const Tensor& weights, const Uses& uses) {
  if (node.attrs["data_format"].AsString() != "NHWC" || node.outputs[0].shape->rank() != 4)
    return std::nullopt;
  Product conv{kFusedConvOp,
               node.inputs[0],
               weights,
               {{"depthwise", !node.Is("Conv2D")}},
               node.outputs[0].shape->back(),
               {&node}};
  CopySliding(node, conv);
  AbsorbPad(conv, uses);
  return conv;
}

// The weights' first `split` axes are one side of the matrix, and the rest the other.
Product MatMul(Node& node, const Tensor& weights, int split, bool transposed) {
  const Shape matrix = {weights.shape().Product(0, split),
                        weights.shape().Product(split, weights.rank())};
  return {kFusedMatMulOp,
          node.inputs[0],
          weights.View(matrix),
          {{"transpose_b", transposed}},
          matrix[transposed ? 0 : 1],
          {&node}};
}

// Matches "rows sum, sum columns -> rows columns", where each word is a run of labels.
std::optional<Product> MatchEinsum(Node& node, const Tensor& weights) {
  const std::string equation = absl::StrReplaceAll(node.attrs["equation"].AsString(),
                                                   {{"...", "."}, {"->", ","}, {" ", ""}});
  const std::vector<std::string_view> terms = absl::StrSplit(equation, ',');
  if (terms.size() != 3 || terms[1].find('.') != std::string_view::npos) return std::nullopt;
  const std::string_view a = terms[0];
  const std::string_view b = terms[1];
  for (size_t split = 1; split < b.size(); ++split) {
    for (const bool transposed : {false, true}) {
      const std::string_view sum = transposed ? b.substr(split) : b.substr(0, split);
      const std::string_view columns = transposed ? b.substr(0, split) : b.substr(split);
      if (!a.ends_with(sum)) continue;
      const std::string rows(a.substr(0, a.size() - sum.size()));
      std::string labels = rows + std::string(b);
      std::ranges::sort(labels);
      if (terms[2] == rows + std::string(columns) &&
          std::ranges::adjacent_find(labels) == labels.end()) {
        return MatMul(node, weights, static_cast<int>(split), transposed);
      }
    }
  }
  return std::nullopt;
}

bool HasFixedChannels(const Fact& fact) {
  return fact.dtype == DType::kFloat32 && fact.shape && fact.shape->rank() > 0 &&
         fact.shape->back() > 0;
}

}  // namespace

void InferFromWeights(Node& node) {
  const bool depthwise = node.Is("DepthwiseConv2dNative");
  const int rank = depthwise || node.Is("Conv2D") ? 4 : node.Is("MatMul") ? 2 : 0;
  if (rank == 0 || !IsKnown(node.inputs[1].fact().shape)) return;
  const Shape& weights = *node.inputs[1].fact().shape;
  if (weights.rank() != rank || (rank == 4 && node.attrs["data_format"].AsString() != "NHWC"))
    return;
  Shape shape = Shape::Filled(rank - 1, kUnknownDim);
  const bool transposed = rank == 2 && node.attrs["transpose_b"].AsBool();
  shape.push_back(depthwise ? weights.Product(2, 4) : transposed ? weights[0] : weights.back());
  node.outputs[0].shape = shape;
}

std::optional<Product> MatchProduct(Node& node, const Uses& uses, FuseFor device) {
  const bool for_cpu = device == FuseFor::kCpu;
  if (for_cpu && node.Is("Conv2DBackpropInput")) return MatchTransposed(node);
  if (node.inputs.size() != 2 || node.outputs.size() != 1) return std::nullopt;
  const Tensor& weights = node.inputs[1].fact().value;
  if (!weights.valid() || !IsFixedFloat(node.inputs[1].fact())) return std::nullopt;
  const PartialShape& input = node.inputs[0].fact().shape;
  const PartialShape& output = node.outputs[0].shape;
  const bool fixed = IsFixedFloat(node.inputs[0].fact()) && IsFixedFloat(node.outputs[0]);
  const bool flexible = for_cpu && HasFixedChannels(node.outputs[0]) && !output->known() &&
                        node.inputs[0].dtype() == DType::kFloat32 &&
                        (!input || input->rank() == output->rank());
  if (!fixed && !flexible) return std::nullopt;
  if (node.Is("Conv2D") || node.Is("DepthwiseConv2dNative")) return MatchConv(node, weights, uses);
  if (fixed && node.Is("Einsum")) return MatchEinsum(node, weights);
  if (node.Is("MatMul") && !node.attrs["transpose_a"].AsBool()) {
    return MatMul(node, weights, 1, node.attrs["transpose_b"].AsBool());
  }
  if ((node.Is("BatchMatMulV2") || node.Is("BatchMatMulV3")) && !node.attrs["adj_x"].AsBool() &&
      weights.shape().Product(0, weights.rank() - 2) == 1) {
    return MatMul(node, weights, weights.rank() - 1, node.attrs["adj_y"].AsBool());
  }
  return std::nullopt;
}

}  // namespace rillet
