// Questions that passes ask of values and nodes. Each answer is empty, or false, when in doubt.
#pragma once

#include <optional>
#include <vector>

#include "graph/einsum.h"
#include "graph/graph.h"

namespace rillet {

// Float32, of a known rank.
bool IsFloat(Value value);
// Float32, of a known shape, and not empty.
bool IsFixedFloat(const Fact& fact);

// A float32 constant of one element.
std::optional<float> ScalarConstant(Value value);
// The one number of which a float32 tensor is made.
std::optional<float> UniformValue(Value value);
std::optional<std::vector<int64_t>> ConstantInts(Value value);
// A constant that is one axis of `of`, counted from the first.
std::optional<int> ConstantAxis(Value axis, Value of);

// Whether the node is sure to give its first input's elements, in order.
bool IsReshape(const Node& node);
// For a Transpose: the axis of its input that each axis of its output is.
std::optional<Shape> Permutation(const Node& node);
// For a float32 product of two tensors in which no tensor repeats a label.
std::optional<einsum::Equation> ProductLabels(const Node& node);
// FusedBatchNorm in any version, and not its gradient.
bool IsBatchNorm(const Node& node);
bool IsChannelsFirst(const Node& node);

}  // namespace rillet
