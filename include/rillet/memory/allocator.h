#pragma once

#include <cstddef>
#include <string>

#include "rillet/export.h"

namespace rillet {

inline constexpr size_t kDefaultAlignment = 64;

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
};

// The process's default allocator of host memory. It is never destroyed.
RILLET_API Allocator& CpuAllocator();

}  // namespace rillet
