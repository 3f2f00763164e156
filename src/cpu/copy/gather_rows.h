#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet::cpu {

// Row i of `to` becomes row rows[i] of `from`, or zeros if that number is negative.
void GatherRows(const std::byte* from, const int64_t* rows, int64_t count, size_t row_bytes,
                std::byte* to);

}  // namespace rillet::cpu
