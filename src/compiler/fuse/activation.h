#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "compiler/rewriter.h"

namespace rillet {

struct ActivationMatch {
  // As the `activation` attribute of fused ops spells it.
  std::string_view name;
  float alpha = 0;
  // The nodes that compute it, in order. Only the last is used by others.
  std::vector<Node*> nodes;
};

// Whether all that is done with the node's output is to apply one known activation. Libraries
// spell GELU and its kin in many ways, so this compares algebra rather than patterns.
std::optional<ActivationMatch> MatchActivation(Node* source, const Rewriter& graph);

}  // namespace rillet
