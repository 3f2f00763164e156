// What a convolution or a product does to its sums before it stores them.
#pragma once

#include <cstdint>
#include <limits>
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

// A clamp, which kernels apply to sums while they are in registers.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  // Whether it is the whole activation. If not, it changes nothing.
  bool suffice = true;
};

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

  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  Activation activation = Activation::kNone;
  float alpha = 0;
};

// activation(sum + bias + residual), for float32 only. The bias has a number for each column or
// channel, and the residual has the layout of the output.
struct Epilogue {
  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kNone;
  // The slope of kLeakyRelu.
  float alpha = 0;

  Bounds bounds() const {
    if (activation == Activation::kRelu) return {.low = 0};
    if (activation == Activation::kRelu6) return {.low = 0, .high = 6};
    return {.suffice = activation == Activation::kNone};
  }
  // The last step alone, in place, on `runs` runs of `count` values that start `stride` apart.
  void Activate(float* values, int64_t count, int64_t runs = 1, int64_t stride = 0) const;
  // Every step, in place, on a dense matrix.
  void Apply(ThreadPool& pool, float* sums, int64_t rows, int64_t columns, const float* biases,
             const float* residuals) const;
};

}  // namespace rillet::cpu
