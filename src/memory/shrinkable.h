#pragma once

#include <cstddef>

#include "rillet/memory/allocator.h"

namespace rillet {

// The side of an allocator that can take back the end of a block. Thread-safe.
class Shrinkable {
 public:
  virtual ~Shrinkable() = default;

  // Only the first `kept` of the block's `bytes` will be used from now on. The rest stops counting
  // against a limit, and its pages go back to the system where that is possible.
  virtual void Shrink(void* block, size_t bytes, size_t kept) = 0;
};

// Does nothing if the allocator has no such side.
inline void ShrinkBlock(Allocator& allocator, void* block, size_t bytes, size_t kept) {
  if (auto* shrinkable = dynamic_cast<Shrinkable*>(&allocator))
    shrinkable->Shrink(block, bytes, kept);
}

}  // namespace rillet
