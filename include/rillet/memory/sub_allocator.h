#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "rillet/export.h"
#include "rillet/status.h"

namespace rillet {

inline constexpr int kAnyNumaNode = -1;

struct MemoryRegion {
  void* base = nullptr;
  size_t bytes = 0;
  // The NUMA node (or kAnyNumaNode) of host memory, or the index of a device.
  int index = 0;

  bool operator==(const MemoryRegion&) const = default;
};

// Sees each region once before its first use and once after its last; for example to register it
// with a network card. Either function may be empty. They may be called from many threads at once,
// and must not use the allocator that asked for the region. `on_free` must not throw.
struct RegionVisitor {
  std::function<Status(const MemoryRegion&)> on_allocate;
  std::function<void(const MemoryRegion&)> on_free;
};

// A source of large regions for an arena or a pool. Subclasses say how to get the memory; this
// class shows it to the visitors, which are fixed at construction so that no region escapes them.
class RILLET_API SubAllocator {
 public:
  virtual ~SubAllocator() = default;

  // If a visitor fails or throws, those before it see the region freed, and it is given back.
  Result<void*> Allocate(size_t bytes, size_t alignment) noexcept;
  // `bytes` is as it was allocated. Visitors are called last to first.
  void Free(void* base, size_t bytes) noexcept;

 protected:
  explicit SubAllocator(int index = 0, std::vector<RegionVisitor> visitors = {});

  bool has_visitors() const { return !visitors_.empty(); }

 private:
  // Null if there is no more memory; or throws Error to give a reason. `bytes` is not zero.
  virtual void* Obtain(size_t bytes, size_t alignment) = 0;
  virtual void Release(void* base, size_t bytes) noexcept = 0;

  void Undo(const MemoryRegion& region, size_t visited) noexcept;

  const int index_;
  const std::vector<RegionVisitor> visitors_;
};

struct HostSubAllocatorOptions {
  // The operating system's number of the node whose memory is preferred.
  int numa_node = kAnyNumaNode;
  // Asks for transparent huge pages in regions of 2 MiB and more.
  bool huge_pages = true;
  std::vector<RegionVisitor> visitors;
};

// Ordinary host memory. Pages become resident only when they are first touched.
class RILLET_API HostSubAllocator final : public SubAllocator {
 public:
  explicit HostSubAllocator(HostSubAllocatorOptions options = {});

 private:
  void* Obtain(size_t bytes, size_t alignment) override;
  void Release(void* base, size_t bytes) noexcept override;
  bool NeedsOwnPages(size_t bytes) const;

  const int numa_node_;
  const bool huge_pages_;
};

}  // namespace rillet
