#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "gpu/abi/operations.h"

namespace rillet::gpu {

// What a TensorFlow op or a fused activation computes. The empty name is no activation.
constexpr std::optional<Math> MathNamed(std::string_view wanted) {
  using enum Math;
  constexpr std::pair<std::string_view, Math> kNames[] = {{"Identity", kIdentity},
                                                          {"", kIdentity},
                                                          {"Abs", kAbs},
                                                          {"Neg", kNeg},
                                                          {"Sign", kSign},
                                                          {"Square", kSquare},
                                                          {"Relu", kRelu},
                                                          {"Relu6", kRelu6},
                                                          {"LogicalNot", kLogicalNot},
                                                          {"Add", kAdd},
                                                          {"AddV2", kAdd},
                                                          {"Sub", kSub},
                                                          {"Mul", kMul},
                                                          {"Maximum", kMaximum},
                                                          {"Minimum", kMinimum},
                                                          {"SquaredDifference", kSquaredDifference},
                                                          {"Equal", kEqual},
                                                          {"NotEqual", kNotEqual},
                                                          {"Less", kLess},
                                                          {"LessEqual", kLessEqual},
                                                          {"Greater", kGreater},
                                                          {"GreaterEqual", kGreaterEqual},
                                                          {"LogicalAnd", kLogicalAnd},
                                                          {"LogicalOr", kLogicalOr},
                                                          {"Select", kSelect},
                                                          {"SelectV2", kSelect},
                                                          {"Sqrt", kSqrt},
                                                          {"Rsqrt", kRsqrt},
                                                          {"Reciprocal", kReciprocal},
                                                          {"Inv", kReciprocal},
                                                          {"Floor", kFloor},
                                                          {"Ceil", kCeil},
                                                          {"Round", kRound},
                                                          {"Rint", kRound},
                                                          {"Elu", kElu},
                                                          {"Selu", kSelu},
                                                          {"Softplus", kSoftplus},
                                                          {"Softsign", kSoftsign},
                                                          {"Sigmoid", kSigmoid},
                                                          {"Tanh", kTanh},
                                                          {"Exp", kExp},
                                                          {"Expm1", kExpm1},
                                                          {"Log", kLog},
                                                          {"Log1p", kLog1p},
                                                          {"Erf", kErf},
                                                          {"Erfc", kErfc},
                                                          {"Swish", kSwish},
                                                          {"HardSwish", kHardSwish},
                                                          {"GeluErf", kGeluErf},
                                                          {"GeluTanh", kGeluTanh},
                                                          {"Div", kDiv},
                                                          {"RealDiv", kDiv},
                                                          {"DivNoNan", kDivNoNan},
                                                          {"MulNoNan", kMulNoNan},
                                                          {"Pow", kPow},
                                                          {"LeakyRelu", kLeakyRelu},
                                                          {"ReluGrad", kReluGrad},
                                                          {"SigmoidGrad", kSigmoidGrad},
                                                          {"TanhGrad", kTanhGrad}};
  for (const auto& [name, math] : kNames) {
    if (name == wanted) return math;
  }
  return std::nullopt;
}

constexpr bool TakesIntegers(Math math) { return math <= Math::kSelect; }

constexpr int OperandCount(Math math) {
  if (math == Math::kSelect) return 3;
  return (math >= Math::kAdd && math < Math::kSelect) || math >= Math::kDiv ? 2 : 1;
}

}  // namespace rillet::gpu
