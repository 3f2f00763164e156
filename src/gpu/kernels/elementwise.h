// Elementwise programs, which each GPU thread interprets for one element at a time.
#pragma once

#include <cstdint>
#include <optional>

#include "gpu/kernels/arithmetic.h"
#include "gpu/kernels/convert.h"
#include "gpu/kernels/indexer.h"
#include "gpu/ops/math_names.h"

namespace rillet::gpu {

// It is a kernel's argument, and so must stay under 4 KiB.
struct Program {
  static constexpr int kMaxLayouts = 8;

  struct Input {
    uint8_t dtype = 0;
    uint8_t layout = 0;
  };
  struct Step {
    Math math = Math::kIdentity;
    uint8_t operand_count = 0;
    uint8_t operands[3] = {};
    // Whether a step after the next one reads the result. If not, it stays in a register.
    bool kept = false;
  };

  int64_t size = 0;
  int input_count = 0;
  int step_count = 0;
  bool integers = false;
  DType output = DType::kFloat32;
  Step steps[Elementwise::kMaxSteps];
  Input inputs[Elementwise::kMaxInputs];
  const void* pointers[Elementwise::kMaxInputs] = {};
  Indexer layouts[kMaxLayouts];

  // Nothing, if it is past the limits or has a dtype or function that does not apply.
  static std::optional<Program> Of(const Elementwise& what) {
    if (what.input_count > Elementwise::kMaxInputs || what.step_count < 1 ||
        what.step_count > Elementwise::kMaxSteps || !IsConvertible(what.output)) {
      return std::nullopt;
    }
    Program made{BoxSize(what.rank, what.dims), what.input_count, what.step_count, what.integers,
                 what.output};
    return made.SetInputs(what) && made.SetSteps(what) ? std::optional(made) : std::nullopt;
  }

  void Bind(const void* const* data) {
    for (int i = 0; i < input_count; ++i) pointers[i] = data[i];
  }

  // `T` is int64_t for a program of integers, and else float.
  template <class T>
  RILLET_PORTABLE void Run(int64_t element, void* out) const {
    T results[Elementwise::kMaxSteps];
    T last = 0;
    for (int i = 0; i < step_count; ++i) {
      const Step& step = steps[i];
      T a = 0, b = 0, c = 0;
      for (int j = 0; j < step.operand_count; ++j) {
        const int from = step.operands[j];
        T value = last;
        if (from < input_count) {
          value = Load<T>(static_cast<DType>(inputs[from].dtype), pointers[from],
                          layouts[inputs[from].layout](element));
        } else if (from - input_count != i - 1) {
          value = results[from - input_count];
        }
        if (j == 0) a = value;
        if (j == 1) b = value;
        c = value;
      }
      last = Apply(step.math, a, b, c);
      if (step.kept) results[i] = last;
    }
    Store(output, out, element, last);
  }

 private:
  bool SetInputs(const Elementwise& what) {
    int layout_count = 0;
    for (int i = 0; i < input_count; ++i) {
      const Indexer indexer = Indexer::Of(what.rank, what.dims, what.inputs[i].strides);
      int layout = 0;
      while (layout < layout_count && layouts[layout] != indexer) ++layout;
      if (layout == kMaxLayouts || !IsConvertible(what.inputs[i].dtype)) return false;
      if (layout == layout_count) layouts[layout_count++] = indexer;
      inputs[i] = {static_cast<uint8_t>(what.inputs[i].dtype), static_cast<uint8_t>(layout)};
    }
    return true;
  }

  bool SetSteps(const Elementwise& what) {
    for (int i = 0; i < step_count; ++i) {
      const auto [math, a, b, c] = what.steps[i];
      if (integers && !TakesIntegers(math)) return false;
      steps[i] = {math, static_cast<uint8_t>(OperandCount(math)), {a, b, c}};
      for (int j = 0; j < steps[i].operand_count; ++j) {
        const int source = steps[i].operands[j] - input_count;
        if (source >= i) return false;
        if (source >= 0 && source < i - 1) steps[source].kept = true;
      }
    }
    return true;
  }
};
static_assert(sizeof(Program) < 4000);

}  // namespace rillet::gpu
