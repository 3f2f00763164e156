#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/topology.h"
#include "memory/system_allocator.h"
#include "rillet/memory/sub_allocator.h"

namespace rillet {
namespace {

constexpr size_t kLeastMappedBytes = size_t{128} << 10;

size_t WholePages(size_t bytes) {
  const size_t page = getpagesize();
  return (bytes + page - 1) & ~(page - 1);
}

// Maps more than is needed, and unmaps both ends.
void* MapAligned(size_t bytes, size_t alignment) {
  const size_t length = bytes + WholePages(alignment) - WholePages(1);
  void* mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const size_t head = -reinterpret_cast<uintptr_t>(mapped) & (alignment - 1);
  char* base = static_cast<char*>(mapped) + head;
  if (head > 0) munmap(mapped, head);
  if (head + bytes < length) munmap(base + bytes, length - head - bytes);
  return base;
}

}  // namespace

HostSubAllocator::HostSubAllocator(HostSubAllocatorOptions options)
    : SubAllocator(options.numa_node, std::move(options.visitors)),
      numa_node_(options.numa_node),
      huge_pages_(options.huge_pages) {}

// Binding and registration apply to whole pages; otherwise malloc serves small regions better.
bool HostSubAllocator::NeedsOwnPages(size_t bytes) const {
  return bytes >= kLeastMappedBytes || numa_node_ != kAnyNumaNode || has_visitors();
}

void* HostSubAllocator::Obtain(size_t bytes, size_t alignment) {
  if (!NeedsOwnPages(bytes)) return SystemAllocator().Allocate(bytes, alignment);
  if (bytes > SIZE_MAX / 4) return nullptr;
  const NumaNode* node = numa_node_ != kAnyNumaNode ? &FindNumaNode(numa_node_) : nullptr;
  const bool huge = huge_pages_ && bytes >= kHugePageBytes;
  void* base = MapAligned(WholePages(bytes), std::max(alignment, huge ? kHugePageBytes : 1));
  if (base == nullptr) return nullptr;
  if (huge) madvise(base, bytes, MADV_HUGEPAGE);
  if (node != nullptr) PreferNode(base, bytes, *node);
  return base;
}

void HostSubAllocator::Release(void* base, size_t bytes) noexcept {
  if (NeedsOwnPages(bytes)) {
    munmap(base, bytes);
  } else {
    SystemAllocator().Deallocate(base);
  }
}

}  // namespace rillet
