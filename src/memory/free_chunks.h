#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace rillet {

// A piece of an arena's region, free or in use. Its record lives in host memory, apart from it.
struct Chunk {
  static constexpr uint32_t kInUse = UINT32_MAX;

  bool free() const { return bin != kInUse; }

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

// Free chunks in order of size, then address. Sizes are multiples of 256. There are 16 bins to each
// doubling of size, and a bitmap of those that are occupied, so a bin mostly holds one chunk and is
// found in constant time. A bin with more is a treap, which keeps the worst case logarithmic.
class FreeChunks {
 public:
  void Insert(Chunk* chunk) { Insert(chunk, BinOf(chunk->size)); }

  void Remove(Chunk* chunk) {
    const uint32_t bin = chunk->bin;
    if (!Alone(chunk)) return RemoveFromTreap(chunk);
    roots_[bin] = nullptr;
    if ((occupied_[bin / 64] &= ~Bit(bin % 64)) == 0) occupied_words_ &= ~Bit(bin / 64);
  }

  // Gives a chunk that is here other bounds.
  void Move(Chunk* chunk, uintptr_t address, size_t size) {
    const uint32_t bin = BinOf(size);
    const bool stays = bin == chunk->bin && Alone(chunk);
    if (!stays) Remove(chunk);
    chunk->key = address;
    chunk->size = size;
    if (!stays) Insert(chunk, bin);
  }

  // The first chunk that is not ordered before (size, address), or null.
  Chunk* LowerBound(size_t size, uintptr_t address = 0) const {
    const uint32_t bin = BinOf(size);
    Chunk* found = nullptr;
    for (Chunk* chunk = roots_[bin]; chunk != nullptr;) {
      if (Precedes(chunk, size, address)) {
        chunk = chunk->right;
      } else {
        found = chunk;
        chunk = chunk->left;
      }
    }
    if (found != nullptr) return found;

    uint32_t word = bin / 64;
    uint64_t bits = occupied_[word] & BitsAbove(bin % 64);
    if (bits == 0) {
      const uint64_t words = occupied_words_ & BitsAbove(word);
      if (words == 0) return nullptr;
      word = std::countr_zero(words);
      bits = occupied_[word];
    }
    found = roots_[word * 64 + __builtin_ctzll(bits)];
    while (found->left != nullptr) found = found->left;
    return found;
  }

  size_t LargestSize() const;

 private:
  static constexpr int kWords = 14;

  static uint64_t Bit(uint32_t index) { return uint64_t{1} << index; }
  static uint64_t BitsAbove(uint32_t index) { return ~uint64_t{1} << index; }
  static uint32_t BinOf(size_t size) {
    const uint64_t granules = size >> 8;
    const uint32_t shift = (63 ^ __builtin_clzll(granules | 16)) - 4;
    return 16 * shift + static_cast<uint32_t>(granules >> shift);
  }
  static bool Precedes(const Chunk* chunk, size_t size, uintptr_t address) {
    return chunk->size != size ? chunk->size < size : chunk->key < address;
  }
  bool Alone(const Chunk* chunk) const {
    return roots_[chunk->bin] == chunk && chunk->left == chunk->right;
  }

  void Insert(Chunk* chunk, uint32_t bin) {
    chunk->bin = bin;
    if (roots_[bin] != nullptr) return InsertIntoTreap(chunk);
    chunk->left = chunk->right = nullptr;
    roots_[bin] = chunk;
    occupied_[bin / 64] |= Bit(bin % 64);
    occupied_words_ |= Bit(bin / 64);
  }
  void InsertIntoTreap(Chunk* chunk);
  void RemoveFromTreap(Chunk* chunk);

  uint64_t occupied_words_ = 0;
  std::array<uint64_t, kWords> occupied_{};
  std::array<Chunk*, size_t{64} * kWords> roots_{};
};

}  // namespace rillet
