#pragma once

#include "memory/shrinkable.h"
#include "rillet/memory/allocator.h"

namespace rillet {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// malloc, with any alignment and with huge pages for large blocks.
class SystemAllocator final : public Allocator, public Shrinkable {
 public:
  void* Allocate(size_t bytes, size_t alignment) override;
  void Deallocate(void* pointer) override;
  void ReleaseFreeMemory() override;
  void Shrink(void* block, size_t bytes, size_t kept) override;
};

}  // namespace rillet
