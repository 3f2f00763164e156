#include "graph/einsum.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/error.h"

namespace rillet::einsum {
namespace {

constexpr std::string_view kDots = "...";

Shape ParseLabels(std::string_view term, int ellipsis_rank) {
  Shape labels;
  const size_t dots = term.find(kDots);
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == dots) {
      for (int axis = ellipsis_rank - 1; axis >= 0; --axis) labels.push_back(kEllipsis + axis);
      at += kDots.size() - 1;
    } else {
      Require(term[at] != '.', "'", term, "' may have one ellipsis, and no other dots");
      labels.push_back(static_cast<unsigned char>(term[at]));
    }
  }
  return labels;
}

}  // namespace

bool Contains(const Shape& labels, int64_t label) {
  return std::ranges::find(labels, label) != labels.end();
}

Shape Pick(const ByLabel& values, const Shape& labels) {
  Shape picked;
  for (const int64_t label : labels) picked.push_back(values[label]);
  return picked;
}

Shape Join(Shape first, const Shape& second, const Shape& third) {
  first.Append(second);
  first.Append(third);
  return first;
}

Equation::Equation(std::string_view equation, std::span<const Shape> operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::vector<std::string_view> sides = absl::StrSplit(text, "->");
  Require(sides.size() == 2, "the equation must have exactly one '->', but is '", text, "'");
  const std::vector<std::string_view> terms = absl::StrSplit(sides[0], ',');
  Require(terms.size() <= 2 && terms.size() == operands.size(), "the equation '", text,
          "' must have one or two operands, and name all ", operands.size());
  for (size_t input = 0; input < terms.size(); ++input) AddInput(terms[input], operands[input]);
  Require(ellipsis_shape.rank() == 0 || sides[1].find(kDots) != std::string_view::npos,
          "the output of '", text, "' needs an ellipsis, since the inputs' cover ", ellipsis_shape);
  output = ParseLabels(sides[1], ellipsis_shape.rank());
  for (int axis = 0; axis < ellipsis_shape.rank(); ++axis) {
    dims[kEllipsis + ellipsis_shape.rank() - 1 - axis] = ellipsis_shape[axis];
  }
  for (const int64_t label : output) {
    Require(Contains(inputs.front(), label) || Contains(inputs.back(), label), "the output of '",
            text, "' has a label that no input has");
  }
}

void Equation::AddInput(std::string_view term, const Shape& shape) {
  const Shape labels = ParseLabels(term, std::max(shape.rank() - ParseLabels(term, 0).rank(), 0));
  Require(labels.rank() == shape.rank(), "'", term, "' does not fit an input of shape ", shape);
  Shape covered;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t label = labels[axis];
    if (label >= kEllipsis) {
      covered.push_back(shape[axis]);
      continue;
    }
    const bool seen =
        Contains(labels.Slice(0, axis), label) || (!inputs.empty() && Contains(inputs[0], label));
    const std::string what = "the axes labelled " + std::string(1, static_cast<char>(label));
    dims[label] = MergeDims(seen ? dims[label] : kUnknownDim, shape[axis], what);
  }
  ellipsis_shape = BroadcastShapes(ellipsis_shape, covered);
  inputs.push_back(labels);
}

}  // namespace rillet::einsum
