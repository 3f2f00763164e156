// Elementwise float32 kernels. Each getter picks the best code for this processor, so call it once
// and keep the pointer. Pointers need no alignment, and the output may be one of the inputs.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace rillet::cpu {

enum class UnaryOp {
  kAbs,
  kNeg,
  kSign,
  kSquare,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kFloor,
  kCeil,
  kRound,
  kRelu,
  kRelu6,
  kElu,
  kSelu,
  kSoftplus,
  kSoftsign,
  kSigmoid,
  kTanh,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kErf,
  kErfc,
};

enum class BinaryOp {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMaximum,
  kMinimum,
  kSquaredDifference,
  kDivNoNan,
  kMulNoNan,
  // Quickest for the scalar exponents 2 and 3.
  kPow,
  // The second operand is the slope.
  kLeakyRelu,
  kReluGrad,
  kSigmoidGrad,
  kTanhGrad,
};

enum class Comparison { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual };

// A scalar operand points to one element.
enum class Operands { kVectorVector, kVectorScalar, kScalarVector };

using UnaryKernel = void (*)(const float* x, float* y, size_t n);
using BinaryKernel = void (*)(const float* a, const float* b, float* y, size_t n);
using ComparisonKernel = void (*)(const float* a, const float* b, bool* y, size_t n);
using SelectKernel = void (*)(const bool* condition, const float* a, const float* b, float* y,
                              size_t n);

UnaryKernel GetUnaryKernel(UnaryOp op);
BinaryKernel GetBinaryKernel(BinaryOp op, Operands operands);
ComparisonKernel GetComparisonKernel(Comparison comparison);
SelectKernel GetSelectKernel();

// What a TensorFlow op computes on float32, if that needs none of its attributes.
std::optional<UnaryOp> UnaryOpNamed(std::string_view tf_op);
std::optional<BinaryOp> BinaryOpNamed(std::string_view tf_op);
std::optional<Comparison> ComparisonNamed(std::string_view tf_op);

// Rough cycles for each element, for ThreadPool::ParallelFor.
double Cost(UnaryOp op);
double Cost(BinaryOp op);

}  // namespace rillet::cpu
