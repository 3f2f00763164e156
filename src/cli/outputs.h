// The three forms of `rillet run`'s result.
#pragma once

#include <string>
#include <vector>

#include "rillet/rillet.h"

namespace rillet::cli {

// Each output's dtype and shape, and its values, or some of them and their range.
void PrintSummary(const NamedTensors& outputs);
// One object, of nested lists by output name.
void PrintJson(const NamedTensors& outputs);
// Writes a file of its own, directly in `folder`, for each output, and returns their paths.
std::vector<std::string> WriteOutputs(const NamedTensors& outputs, const std::string& folder);

}  // namespace rillet::cli
