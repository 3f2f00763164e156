#include "compiler/match.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "graph/op.h"
#include "rillet/status.h"
#include "tensor/elements.h"

namespace rillet {
namespace {

std::string EquationOf(const Node& node) {
  if (node.Is("Einsum")) return node.attrs["equation"].AsString();
  const bool plain = node.Is("MatMul");
  if (!plain && !node.IsOneOf({"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})) return "";
  return absl::StrCat(node.attrs[plain ? "transpose_a" : "adj_x"].AsBool() ? "...ki" : "...ik",
                      node.attrs[plain ? "transpose_b" : "adj_y"].AsBool() ? ",...jk" : ",...kj",
                      "->...ij");
}

bool HasRepeats(const Shape& labels) {
  return std::ranges::any_of(labels,
                             [&](int64_t label) { return std::ranges::count(labels, label) > 1; });
}

}  // namespace

bool IsFloat(Value value) { return value.dtype() == DType::kFloat32 && value.shape(); }

bool IsFixedFloat(const Fact& fact) {
  return fact.dtype == DType::kFloat32 && IsKnown(fact.shape) && fact.shape->elements() > 0;
}

std::optional<float> ScalarConstant(Value value) {
  const Tensor& constant = value.fact().value;
  if (constant.dtype() != DType::kFloat32 || constant.size() != 1) return std::nullopt;
  return *constant.data<float>();
}

std::optional<float> UniformValue(Value value) {
  if (value.dtype() != DType::kFloat32) return std::nullopt;
  const Node& node = *value.node;
  if (node.Is("Fill")) return ScalarConstant(node.inputs[1]);
  if (node.Is("BroadcastTo")) return ScalarConstant(node.inputs[0]);
  if (node.IsOneOf({"ZerosLike", "OnesLike"})) return node.Is("OnesLike") ? 1 : 0;
  const Tensor constant = value.fact().Read();
  if (!constant.valid() || constant.size() == 0) return std::nullopt;
  const float first = *constant.data<float>();
  if (std::ranges::count(constant.values<float>(), first) != constant.size()) return std::nullopt;
  return first;
}

std::optional<std::vector<int64_t>> ConstantInts(Value value) {
  const Tensor& constant = value.fact().value;
  if (constant.dtype() != DType::kInt32 && constant.dtype() != DType::kInt64) return std::nullopt;
  return Ints(constant);
}

std::optional<int> ConstantAxis(Value axis, Value of) {
  const auto numbers = ConstantInts(axis);
  if (!numbers || numbers->size() != 1 || !of.shape()) return std::nullopt;
  const int64_t number = numbers->front(), rank = of.shape()->rank();
  if (number < -rank || number >= rank) return std::nullopt;
  return static_cast<int>(number < 0 ? number + rank : number);
}

bool IsReshape(const Node& node) {
  if (!node.op->Has(kReshapes) || !node.inputs[0].shape() || !node.outputs[0].shape) return false;
  const int64_t count = CountElements(*node.outputs[0].shape);
  return count != kUnknownDim && count == CountElements(*node.inputs[0].shape());
}

std::optional<Shape> Permutation(const Node& node) {
  if (!node.Is("Transpose") || !node.inputs[0].shape() || !node.outputs[0].shape)
    return std::nullopt;
  const auto numbers = ConstantInts(node.inputs[1]);
  if (!numbers) return std::nullopt;
  Shape order(*numbers);
  for (int64_t& axis : order) axis = NormalizeAxis(axis, order.rank());
  return order;
}

std::optional<einsum::Equation> ProductLabels(const Node& node) {
  if (!node.op->Has(kMultiplies) || node.inputs.size() != 2 ||
      !std::ranges::all_of(node.inputs, IsFloat) || node.outputs[0].dtype != DType::kFloat32 ||
      !node.outputs[0].shape)
    return std::nullopt;
  const std::string text = EquationOf(node);
  if (text.empty()) return std::nullopt;
  // The output has a shape, so Prepare has accepted the equation.
  einsum::Equation equation(text, {{*node.inputs[0].shape(), *node.inputs[1].shape()}});
  if (std::ranges::any_of(equation.inputs, HasRepeats) || HasRepeats(equation.output))
    return std::nullopt;
  return equation;
}

bool IsBatchNorm(const Node& node) {
  return node.IsOneOf({"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"});
}

bool IsChannelsFirst(const Node& node) {
  const Attr* format = node.attrs.Find("data_format");
  return format != nullptr && format->AsString().starts_with("NC");
}

}  // namespace rillet
