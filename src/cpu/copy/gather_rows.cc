#include "cpu/copy/gather_rows.h"

#include <cstring>
#include <type_traits>

namespace rillet::cpu {

void GatherRows(const std::byte* from, const int64_t* rows, int64_t count, size_t row_bytes,
                std::byte* to) {
  // With a constant size, each copy is a single move.
  const auto gather = [=](auto bytes) {
    for (int64_t i = 0; i < count; ++i) {
      if (rows[i] < 0) [[unlikely]] {
        std::memset(to + i * bytes, 0, bytes);
      } else {
        std::memcpy(to + i * bytes, from + rows[i] * bytes, bytes);
      }
    }
  };
  switch (row_bytes) {
    case 1:
      return gather(std::integral_constant<size_t, 1>());
    case 4:
      return gather(std::integral_constant<size_t, 4>());
    case 8:
      return gather(std::integral_constant<size_t, 8>());
    case 16:
      return gather(std::integral_constant<size_t, 16>());
    default:
      return gather(row_bytes);
  }
}

}  // namespace rillet::cpu
