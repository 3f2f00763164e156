// The process's allocators of host memory, which all models share.
#pragma once

#include "rillet/memory/allocator.h"
#include "rillet/memory/registry.h"
#include "rillet/memory/sub_allocator.h"
#include "rillet/status.h"

namespace rillet {

struct HostMemoryKind {
  int numa_node = kAnyNumaNode;
  bool gpu_compatible = false;
  bool nic_compatible = false;
};

// Which regions a process-wide visitor sees.
enum class VisitedMemory { kAll, kGpuCompatible, kNicCompatible };

// Fails once memory that the visitor should have seen has been asked for.
RILLET_API Status AddHostVisitor(RegionVisitor visitor, VisitedMemory memory = VisitedMemory::kAll);
// Fails once any host memory has been asked for. The factory must not call this header's functions.
RILLET_API Status RegisterAllocatorFactory(AllocatorFactory factory);

// With no node and no visitor for this kind, the winning factory's allocator itself; otherwise an
// arena over its sub-allocator. RILLET_MEMORY_DEBUG adds wrappers. It is never destroyed.
// CpuAllocator() is HostAllocator({}).
RILLET_API Allocator& HostAllocator(const HostMemoryKind& kind);

// Calls ReleaseFreeMemory on all of them. Closing the last model does this.
RILLET_API void ReleaseFreeHostMemory();

}  // namespace rillet
