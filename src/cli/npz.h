#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rillet/tensor.h"

namespace rillet::cli {

// The arrays of a NumPy archive, compressed or not, by name.
std::vector<std::pair<std::string, Tensor>> ReadNpz(std::string_view bytes);

}  // namespace rillet::cli
