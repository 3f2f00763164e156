// Which nodes of a function run for their effects, though no output needs them.
#pragma once

#include <string>
#include <vector>

#include "graph/source.h"

namespace rillet {

// What TensorFlow runs where it calls a function without inlining it, as it does the old kind,
// which list no effects: every stateful node. Those in a v1 loop are reached through its Exits.
std::vector<std::string> AllEffects(const FunctionDef& function, const SourceGraph& source);

// The ops that are not in the table and whose results go nowhere, so that they can only be effects.
void AddUnknownEffects(const FunctionDef& function, std::vector<std::string>& effects);

}  // namespace rillet
