// What a product of tensors says of its operands' axes, whichever op spells it.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "base/shape_rules.h"

namespace rillet::einsum {

// A label is a character's code, or kEllipsis + i for the axis that is i from an ellipsis's end.
// Lists of labels are Shapes.
inline constexpr int kEllipsis = 256;
using ByLabel = std::array<int64_t, kEllipsis + kMaxRank>;

bool Contains(const Shape& labels, int64_t label);
Shape Pick(const ByLabel& values, const Shape& labels);
Shape Join(Shape first, const Shape& second, const Shape& third = {});

// The label of every axis, and the size of every label.
struct Equation {
  // An equation that does not fit the operands' shapes is an error.
  Equation(std::string_view equation, std::span<const Shape> operands);

  void AddInput(std::string_view term, const Shape& shape);

  std::vector<Shape> inputs;
  Shape output;
  Shape ellipsis_shape;
  ByLabel dims{};
};

}  // namespace rillet::einsum
