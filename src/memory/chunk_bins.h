#pragma once

#include <array>

#include "memory/chunk.h"

namespace rillet {

// Any number of free chunks, in order. Sizes are multiples of 256. There are 16 bins to each
// doubling of size, and a bitmap of those that are occupied, so a bin mostly holds one chunk and is
// found in constant time. Each bin is a treap, which keeps the worst case logarithmic.
class ChunkBins {
 public:
  bool empty() const { return occupied_words_ == 0; }

  void Insert(Chunk* chunk) noexcept;
  void Remove(Chunk* chunk) noexcept;
  // The first chunk that does not precede (size, address), or null.
  Chunk* LowerBound(size_t size, uintptr_t address) const noexcept;
  size_t LargestSize() const;

 private:
  static constexpr int kWords = 14;

  uint64_t occupied_words_ = 0;
  std::array<uint64_t, kWords> occupied_{};
  std::array<Chunk*, size_t{64} * kWords> roots_{};
};

}  // namespace rillet
