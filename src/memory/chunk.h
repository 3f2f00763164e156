#pragma once

#include <cstddef>
#include <cstdint>

namespace rillet {

// A piece of an arena's region, free or in use. Its record lives in host memory, apart from it.
struct Chunk {
  // Values of `bin` that are no bin's number.
  static constexpr uint32_t kInUse = UINT32_MAX;
  static constexpr uint32_t kInShortList = UINT32_MAX - 1;

  bool free() const { return bin != kInUse; }
  // The order of best fit: by size, and then by address.
  bool Precedes(size_t other_size, uintptr_t other_address) const {
    // One wide comparison is one branch, where two narrow ones are two.
    using Wide = __uint128_t;
    return (Wide{size} << 64 | key) < (Wide{other_size} << 64 | other_address);
  }

  // The address.
  uintptr_t key;
  size_t size;
  // Its neighbours within the region.
  Chunk* before;
  Chunk* after;
  uint32_t bin;
  // While it is free.
  Chunk* left;
  Chunk* right;
  // While it is in use.
  Chunk* chain;
  size_t requested;
  const char* holder;
};

}  // namespace rillet
