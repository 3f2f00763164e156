#pragma once

#include "rillet/memory/allocator.h"

namespace rillet {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// malloc, with any alignment and with huge pages for large blocks.
class SystemAllocator final : public Allocator {
 public:
  void* Allocate(size_t bytes, size_t alignment) override;
  void Deallocate(void* pointer) override;
  void ReleaseFreeMemory() override;
};

}  // namespace rillet
