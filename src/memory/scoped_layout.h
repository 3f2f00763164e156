#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rillet {

// Where fields of these sizes start when they lie side by side, each on a 64-byte boundary. One
// more entry follows: the total, which is where the last field ends.
std::vector<int64_t> ScopedFieldOffsets(std::span<const int64_t> sizes);

}  // namespace rillet
