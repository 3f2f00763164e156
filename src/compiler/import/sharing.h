#pragma once

#include <algorithm>

#include "graph/graph.h"
#include "graph/op.h"

namespace rillet {

// The input whose buffer `node` always hands on as this output, if there is one.
inline Value SharedInput(const Node& node, int output) {
  constexpr std::string_view kOps[] = {"Bitcast",         "CheckNumerics", "EnsureShape",
                                       "ExpandDims",      "Identity",      "PlaceholderWithDefault",
                                       "PreventGradient", "Reshape",       "Squeeze",
                                       "StopGradient",    "Switch",        "_SwitchN"};
  if (node.Is("IdentityN")) return node.inputs[output];
  return std::ranges::count(kOps, node.op->name) > 0 ? node.inputs[0] : Value();
}

}  // namespace rillet
