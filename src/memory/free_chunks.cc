#include "memory/free_chunks.h"

namespace rillet {
namespace {

// A treap is balanced if its parents outrank their children in an order that looks random.
uint64_t Rank(const Chunk* chunk) {
  const uint64_t mixed = reinterpret_cast<uintptr_t>(chunk) * 0x9E3779B97F4A7C15;
  return (mixed ^ (mixed >> 32)) * 0x9E3779B97F4A7C15;
}

}  // namespace

size_t FreeChunks::LargestSize() const {
  if (occupied_words_ == 0) return 0;
  const int word = std::bit_width(occupied_words_) - 1;
  const Chunk* chunk = roots_[word * 64 + std::bit_width(occupied_[word]) - 1];
  while (chunk->right != nullptr) chunk = chunk->right;
  return chunk->size;
}

void FreeChunks::InsertIntoTreap(Chunk* chunk) {
  const uint64_t rank = Rank(chunk);
  Chunk** link = &roots_[chunk->bin];
  while (*link != nullptr && Rank(*link) > rank) {
    link = Precedes(*link, chunk->size, chunk->key) ? &(*link)->right : &(*link)->left;
  }
  // The subtree that was here is parted into the chunk's two children.
  Chunk** lesser = &chunk->left;
  Chunk** greater = &chunk->right;
  for (Chunk* rest = *link; rest != nullptr;) {
    if (Precedes(rest, chunk->size, chunk->key)) {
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

void FreeChunks::RemoveFromTreap(Chunk* chunk) {
  Chunk** link = &roots_[chunk->bin];
  while (*link != chunk) {
    link = Precedes(*link, chunk->size, chunk->key) ? &(*link)->right : &(*link)->left;
  }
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
}

}  // namespace rillet
