#pragma once

#include <cstddef>

namespace rillet::bench {

enum class Kind { kArena, kGrowingArena, kPool };

// An allocator under test. Rillet's and TensorFlow's are both called through this.
class Contender {
 public:
  virtual ~Contender() = default;
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Deallocate(void* pointer) = 0;
  // Of an arena.
  virtual size_t PeakBytesInUse() = 0;
};

// `limit` is an arena's bytes, or a pool's count of buffers. The caller owns the result.
using MakeContender = Contender* (*)(Kind kind, size_t limit);

}  // namespace rillet::bench
