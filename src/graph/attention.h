// Attention as one node.
#pragma once

#include <array>
#include <string_view>

namespace rillet {

// output = late steps(softmax(steps(queries keys))) values. It holds axes, and never sizes.
//
// The scores' axes are numbered from 0, and the last is the keys'. The next number is the depth
// that is summed, and the one after it the values' width. `query_axes`, `key_axes`, `value_axes`
// and `output_axes` give that number for each axis of those tensors, and `row_axis` is one that
// only the queries have, or -1. Sizes of 1 are broadcast.
//
// `heads` has two entries for each of the first three inputs: where it starts along its last axis
// but one, and how many it takes there, or -1 for all. `key_repeats` and `value_repeats` say how
// many neighbours along `grouped_axis` share one entry.
//
// `steps` names ScoreSteps, `constants` has a number for each, and the last `late_steps` of them
// come after the softmax. Those that need a tensor take the next of `operands`, whose axes are the
// last of the scores'.
inline constexpr const char* kAttentionOp = "_RilletAttention";

// In the order of cpu::Attention::ScoreStep::Kind.
inline constexpr std::array<std::string_view, 5> kScoreSteps = {"multiply", "divide", "add",
                                                                "select", "weigh"};

}  // namespace rillet
