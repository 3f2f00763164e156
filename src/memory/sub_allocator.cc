#include "rillet/memory/sub_allocator.h"

#include <bit>

#include "base/error.h"
#include "memory/reports.h"

namespace rillet {

SubAllocator::SubAllocator(int index, std::vector<RegionVisitor> visitors)
    : index_(index), visitors_(std::move(visitors)) {}

Result<void*> SubAllocator::Allocate(size_t bytes, size_t alignment) noexcept {
  MemoryRegion region{.bytes = bytes, .index = index_};
  size_t visited = 0;
  try {
    Require(bytes > 0 && std::has_single_bit(alignment), "a region cannot have ", bytes,
            " bytes and alignment ", alignment, "; expected some bytes and a power of two");
    region.base = Obtain(bytes, alignment);
    if (region.base == nullptr) {
      return Status(Code::kResourceExhausted, "no region of " + FormatBytes(bytes) + " is left");
    }
    for (; visited < visitors_.size(); ++visited) {
      const auto& visit = visitors_[visited].on_allocate;
      if (const Status status = visit ? visit(region) : Status(); !status.ok()) {
        Fail(status.code(), "a visitor refused a region of ", FormatBytes(bytes), ": ",
             status.message());
      }
    }
    return region.base;
  } catch (...) {
    if (region.base != nullptr) Undo(region, visited);
    return CurrentStatus();
  }
}

void SubAllocator::Free(void* base, size_t bytes) noexcept {
  if (base != nullptr) Undo({base, bytes, index_}, visitors_.size());
}

void SubAllocator::Undo(const MemoryRegion& region, size_t visited) noexcept {
  while (visited-- > 0) {
    if (visitors_[visited].on_free) visitors_[visited].on_free(region);
  }
  Release(region.base, region.bytes);
}

}  // namespace rillet
