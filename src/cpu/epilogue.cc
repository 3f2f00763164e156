#include "cpu/epilogue.h"

#include <algorithm>
#include <array>
#include <numbers>

#include "cpu/vector_math.h"

namespace rillet::cpu {
namespace {

constexpr std::array<std::string_view, 11> kNames = {"",          "Relu",    "Relu6",   "LeakyRelu",
                                                     "Elu",       "Sigmoid", "Tanh",    "Swish",
                                                     "HardSwish", "GeluErf", "GeluTanh"};

template <UnaryOp kOp>
void Map(const float* x, float* y, size_t count) {
  static const UnaryKernel kernel = GetUnaryKernel(kOp);
  kernel(x, y, count);
}

template <BinaryOp kOp>
void Map(const float* a, const float* b, float* y, size_t count) {
  static const BinaryKernel kernel = GetBinaryKernel(kOp, Operands::kVectorVector);
  kernel(a, b, y, count);
}

template <BinaryOp kOp>
void Map(const float* a, float b, float* y, size_t count) {
  static const BinaryKernel kernel = GetBinaryKernel(kOp, Operands::kVectorScalar);
  kernel(a, &b, y, count);
}

// For the activations of the form x * gate(x).
void ComputeGate(Activation activation, const float* x, float* gate, size_t count) {
  using enum BinaryOp;
  using std::numbers::inv_sqrtpi_v, std::numbers::sqrt2_v;
  switch (activation) {
    case Activation::kHardSwish:
      Map<kAdd>(x, 3.0F, gate, count);
      Map<UnaryOp::kRelu6>(gate, gate, count);
      return Map<kMul>(gate, 1.0F / 6, gate, count);
    case Activation::kGeluErf:
      Map<kMul>(x, -1 / sqrt2_v<float>, gate, count);
      Map<UnaryOp::kErfc>(gate, gate, count);
      return Map<kMul>(gate, 0.5F, gate, count);
    case Activation::kGeluTanh: {
      // (1 + tanh(u)) / 2 is sigmoid(2u).
      constexpr float kSlope = 2 * sqrt2_v<float> * inv_sqrtpi_v<float>;
      Map<kMul>(x, x, gate, count);
      Map<kMul>(gate, 0.044715F * kSlope, gate, count);
      Map<kAdd>(gate, kSlope, gate, count);
      Map<kMul>(gate, x, gate, count);
      return Map<UnaryOp::kSigmoid>(gate, gate, count);
    }
    default:
      return Map<UnaryOp::kSigmoid>(x, gate, count);
  }
}

}  // namespace

std::string_view ActivationName(Activation activation) {
  return kNames[static_cast<int>(activation)];
}

std::optional<Activation> ActivationFromName(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Activation>(found - kNames.begin());
}

void Epilogue::Activate(float* values, int64_t count) const {
  switch (activation) {
    case Activation::kNone:
      return;
    case Activation::kRelu:
      return Map<UnaryOp::kRelu>(values, values, count);
    case Activation::kRelu6:
      return Map<UnaryOp::kRelu6>(values, values, count);
    case Activation::kLeakyRelu:
      return Map<BinaryOp::kLeakyRelu>(values, alpha, values, count);
    case Activation::kElu:
      return Map<UnaryOp::kElu>(values, values, count);
    case Activation::kSigmoid:
      return Map<UnaryOp::kSigmoid>(values, values, count);
    case Activation::kTanh:
      return Map<UnaryOp::kTanh>(values, values, count);
    default:
      break;
  }
  constexpr int64_t kChunk = 512;
  float gate[kChunk];
  for (int64_t first = 0; first < count; first += kChunk) {
    const int64_t size = std::min(kChunk, count - first);
    ComputeGate(activation, values + first, gate, size);
    Map<BinaryOp::kMul>(values + first, gate, values + first, size);
  }
}

void Epilogue::Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns,
                     const float* biases, const float* residuals) const {
  if (!bias && !residual && activation == Activation::kNone) return;
  pool.ParallelFor(rows, static_cast<double>(columns), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; bias && row < end; ++row) {
      Map<BinaryOp::kAdd>(sums + row * columns, biases, sums + row * columns, columns);
    }
    float* block = sums + begin * columns;
    const int64_t count = (end - begin) * columns;
    if (residual) Map<BinaryOp::kAdd>(block, residuals + begin * columns, block, count);
    Activate(block, count);
  });
}

}  // namespace rillet::cpu
