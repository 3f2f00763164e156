#pragma once

#include <algorithm>

#include "memory/chunk_bins.h"

namespace rillet {

// Free chunks in order of size, then address. Coalescing leaves most arenas only a handful, and for
// so few nothing is quicker than a sorted list. Those that it has no room for go to bins.
class FreeChunks {
 public:
  FreeChunks() = default;
  FreeChunks(const FreeChunks&) = delete;
  FreeChunks& operator=(const FreeChunks&) = delete;

  void Insert(Chunk* chunk) {
    if (room_ == 0) [[unlikely]] {
      return bins_.Insert(chunk);
    }
    --room_;
    chunk->bin = Chunk::kInShortList;
    LinkUpward(chunk, first_.right);
  }

  void Remove(Chunk* chunk) {
    if (chunk->bin != Chunk::kInShortList) [[unlikely]] {
      return bins_.Remove(chunk);
    }
    ++room_;
    Unlink(chunk);
  }

  // These two give a chunk that is here other bounds.
  void Enlarge(Chunk* chunk, uintptr_t address, size_t size) {
    if (ResizeInBins(chunk, address, size) || !chunk->right->Precedes(size, address)) return;
    Unlink(chunk);
    LinkUpward(chunk, chunk->right->right);
  }
  void Shrink(Chunk* chunk, uintptr_t address, size_t size) {
    if (ResizeInBins(chunk, address, size) || chunk->left->Precedes(size, address)) return;
    Unlink(chunk);
    LinkUpward(chunk, first_.right);
  }

  // The first chunk that does not precede (size, address), or null.
  Chunk* LowerBound(size_t size, uintptr_t address = 0) const {
    Chunk* listed = first_.right;
    while (listed->Precedes(size, address)) listed = listed->right;
    if (!bins_.empty()) [[unlikely]] {
      Chunk* binned = bins_.LowerBound(size, address);
      if (binned != nullptr && binned->Precedes(listed->size, listed->key)) return binned;
    }
    return listed != &last_ ? listed : nullptr;
  }

  size_t LargestSize() const { return std::max(last_.left->size, bins_.LargestSize()); }

 private:
  static constexpr size_t kShortListLength = 16;

  static void Unlink(const Chunk* chunk) {
    chunk->left->right = chunk->right;
    chunk->right->left = chunk->left;
  }
  // Links the chunk in its place, which is before `next` or further up.
  static void LinkUpward(Chunk* chunk, Chunk* next) {
    while (next->Precedes(chunk->size, chunk->key)) next = next->right;
    chunk->left = next->left;
    chunk->right = next;
    next->left->right = chunk;
    next->left = chunk;
  }

  // Sets the bounds. If the chunk was in the bins, puts it in its new place and says so.
  bool ResizeInBins(Chunk* chunk, uintptr_t address, size_t size) {
    if (chunk->bin != Chunk::kInShortList) [[unlikely]] {
      Rebin(chunk, address, size);
      return true;
    }
    chunk->key = address;
    chunk->size = size;
    return false;
  }
  [[gnu::noinline]] void Rebin(Chunk* chunk, uintptr_t address, size_t size) {
    bins_.Remove(chunk);
    chunk->key = address;
    chunk->size = size;
    Insert(chunk);
  }

  size_t room_ = kShortListLength;
  // The list's two ends, which are ordered before and after every real chunk.
  Chunk first_{.size = 0, .right = &last_};
  Chunk last_{.size = SIZE_MAX, .left = &first_};
  ChunkBins bins_;
};

}  // namespace rillet
