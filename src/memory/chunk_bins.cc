#include "memory/chunk_bins.h"

#include <bit>

namespace rillet {
namespace {

uint64_t Bit(uint32_t index) { return uint64_t{1} << index; }
uint64_t BitsAbove(uint32_t index) { return ~uint64_t{1} << index; }

uint32_t BinOf(size_t size) {
  const uint64_t granules = size >> 8;
  const uint32_t shift = std::bit_width(granules | 16) - 5;
  return 16 * shift + static_cast<uint32_t>(granules >> shift);
}

// A treap is balanced if its parents outrank their children in an order that looks random.
uint64_t Rank(const Chunk* chunk) {
  const uint64_t mixed = reinterpret_cast<uintptr_t>(chunk) * 0x9E3779B97F4A7C15;
  return (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15;
}

// The child of `parent` under which `chunk` belongs.
Chunk** Toward(Chunk* parent, const Chunk* chunk) {
  return parent->Precedes(chunk->size, chunk->key) ? &parent->right : &parent->left;
}

}  // namespace

void ChunkBins::Insert(Chunk* chunk) noexcept {
  const uint32_t bin = chunk->bin = BinOf(chunk->size);
  occupied_[bin / 64] |= Bit(bin % 64);
  occupied_words_ |= Bit(bin / 64);
  Chunk** link = &roots_[bin];
  while (*link != nullptr && Rank(*link) > Rank(chunk)) link = Toward(*link, chunk);
  // The subtree that was here is parted into the chunk's two children.
  Chunk** lesser = &chunk->left;
  Chunk** greater = &chunk->right;
  for (Chunk* rest = *link; rest != nullptr;) {
    if (rest->Precedes(chunk->size, chunk->key)) {
      *lesser = rest;
      lesser = &rest->right;
      rest = rest->right;
    } else {
      *greater = rest;
      greater = &rest->left;
      rest = rest->left;
    }
  }
  *lesser = *greater = nullptr;
  *link = chunk;
}

void ChunkBins::Remove(Chunk* chunk) noexcept {
  const uint32_t bin = chunk->bin;
  Chunk** link = &roots_[bin];
  while (*link != chunk) link = Toward(*link, chunk);
  Chunk* lesser = chunk->left;
  Chunk* greater = chunk->right;
  while (lesser != nullptr && greater != nullptr) {
    if (Rank(lesser) > Rank(greater)) {
      *link = lesser;
      link = &lesser->right;
      lesser = lesser->right;
    } else {
      *link = greater;
      link = &greater->left;
      greater = greater->left;
    }
  }
  *link = lesser != nullptr ? lesser : greater;
  if (roots_[bin] == nullptr && (occupied_[bin / 64] &= ~Bit(bin % 64)) == 0) {
    occupied_words_ &= ~Bit(bin / 64);
  }
}

Chunk* ChunkBins::LowerBound(size_t size, uintptr_t address) const noexcept {
  const uint32_t bin = BinOf(size);
  Chunk* found = nullptr;
  for (Chunk* chunk = roots_[bin]; chunk != nullptr;) {
    if (chunk->Precedes(size, address)) {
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
  found = roots_[word * 64 + std::countr_zero(bits)];
  while (found->left != nullptr) found = found->left;
  return found;
}

size_t ChunkBins::LargestSize() const {
  if (empty()) return 0;
  const int word = std::bit_width(occupied_words_) - 1;
  const Chunk* chunk = roots_[word * 64 + std::bit_width(occupied_[word]) - 1];
  while (chunk->right != nullptr) chunk = chunk->right;
  return chunk->size;
}

}  // namespace rillet
