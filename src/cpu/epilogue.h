// What a convolution or a product does to its sums before it stores them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/thread_pool.h"

namespace rillet::cpu {

enum class Activation {
  kNone,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kElu,
  kSigmoid,
  kTanh,
  kSwish,
  kHardSwish,
  kGeluErf,
  kGeluTanh
};

// Such as "Relu6"; empty for kNone.
std::string_view ActivationName(Activation activation);
std::optional<Activation> ActivationFromName(std::string_view name);

// An epilogue with its operands, from some place in the output on. Absent ones are null. Kernels
// apply it in registers (epilogue-inl.h), or to rows.
struct BoundEpilogue {
  // From `offset` numbers further on in the output, which is `column` columns to the right.
  BoundEpilogue At(int64_t offset, int64_t column = 0) const {
    const auto moved = [](const float* from, int64_t by) { return from ? from + by : nullptr; };
    return {moved(scale, column), moved(bias, column), moved(residual, offset), activation, alpha};
  }
  // Whether the activation is short enough to be applied in registers.
  bool clamps() const {
    return activation == Activation::kRelu || activation == Activation::kRelu6;
  }
  // What the form for registers leaves to do, on `runs` runs of `count` values, `stride` apart.
  void ActivateStored(float* values, int64_t count, int64_t runs = 1, int64_t stride = 0) const;
  // The form for rows: every step, in place, on a dense matrix of complete sums.
  void Apply(float* sums, int64_t rows, int64_t columns) const;
  void Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns) const;

  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  Activation activation = Activation::kNone;
  float alpha = 0;
};

// activation(sum * scale + bias + residual), for float32 only. The steps are taken in that order on
// the complete sum, and each is rounded, as separate ops would be. The scale and the bias have a
// number for each column or channel, and the residual has the layout of the output.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kNone;
  // The slope of kLeakyRelu.
  float alpha = 0;

  // `scale` may be null. The other two are read only if they are asked for.
  BoundEpilogue Bind(const float* scale, const float* biases, const float* residuals) const {
    return {scale, bias ? biases : nullptr, residual ? residuals : nullptr, activation, alpha};
  }
  void Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns, const float* biases,
             const float* residuals) const {
    Bind(nullptr, biases, residuals).Apply(pool, sums, rows, columns);
  }
};

}  // namespace rillet::cpu
