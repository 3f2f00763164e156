#pragma once

#include <array>

#include "cpu/attention.h"
#include "graph/kernel.h"

namespace rillet {

// A kAttentionOp node with its sizes, for the kernels of every device.
struct AttentionLayout {
  using Step = cpu::Attention::ScoreStep;

  // Checks the inputs. Where they have open dims, only `output` means anything.
  explicit AttentionLayout(const PrepareContext& c);

  Shape output;
  cpu::Attention::Problem problem;
  // The first element that is read of the queries, the keys and the values.
  std::array<int64_t, 3> firsts = {};
  // For each step, the input that is its operand, or -1.
  std::array<int, cpu::Attention::kMaxSteps> step_inputs = {};
};

}  // namespace rillet
