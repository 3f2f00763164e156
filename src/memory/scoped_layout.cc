#include "memory/scoped_layout.h"

#include "base/error.h"
#include "rillet/memory/allocator.h"

namespace rillet {

std::vector<int64_t> ScopedFieldOffsets(std::span<const int64_t> sizes) {
  constexpr int64_t kAlignment = kDefaultAlignment;
  std::vector<int64_t> offsets;
  offsets.reserve(sizes.size() + 1);
  int64_t end = 0;
  for (const int64_t size : sizes) {
    const int64_t start = (end + kAlignment - 1) & -kAlignment;
    Require(size >= 0 && size <= INT64_MAX - kAlignment - start, "a scope cannot hold a field of ",
            size, " bytes at offset ", start);
    offsets.push_back(start);
    end = start + size;
  }
  offsets.push_back(end);
  return offsets;
}

}  // namespace rillet
