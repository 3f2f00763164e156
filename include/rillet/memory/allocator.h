#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "rillet/export.h"

namespace rillet {

inline constexpr size_t kDefaultAlignment = 64;
inline constexpr size_t kNoLimit = SIZE_MAX;

// Sizes are as allocated, which may be more than was requested.
struct AllocatorStats {
  uint64_t allocations = 0;
  size_t bytes_in_use = 0;
  size_t peak_bytes_in_use = 0;
  size_t largest_allocation = 0;
  // What the allocator holds from its own source, in use or not.
  size_t bytes_reserved = 0;
  size_t peak_bytes_reserved = 0;
  size_t largest_free_block = 0;
  size_t limit = kNoLimit;

  bool operator==(const AllocatorStats&) const = default;
};

// A source of memory. Every method may be called from many threads at once.
class RILLET_API Allocator {
 public:
  virtual ~Allocator() = default;

  // Null for zero bytes, or when memory has run out. `alignment` is a power of two.
  virtual void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) = 0;
  // Null is ignored.
  virtual void Deallocate(void* pointer) = 0;

  // Why a request for `bytes` has just failed.
  virtual std::string ExhaustionReport(size_t bytes) const;
  // Nothing, if this allocator keeps no statistics.
  virtual std::optional<AllocatorStats> Stats() const { return std::nullopt; }
  // Gives memory that is held but not in use back to where it came from.
  virtual void ReleaseFreeMemory() {}
};

// The process's default allocator of host memory. It is never destroyed.
RILLET_API Allocator& CpuAllocator();

}  // namespace rillet
