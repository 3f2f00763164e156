#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "rillet/memory/allocator.h"
#include "rillet/memory/sub_allocator.h"
#include "rillet/status.h"

namespace rillet {

// A way to get host memory. It may offer either function, or both.
struct AllocatorFactory {
  std::string name;
  // The highest wins, and the earliest of equals. Rillet's own factory, "system", has 100.
  int priority = 0;
  std::function<std::unique_ptr<Allocator>()> make_allocator;
  std::function<std::unique_ptr<SubAllocator>(int numa_node, std::vector<RegionVisitor> visitors)>
      make_sub_allocator;
  // Its sub-allocators honour the node, so they are preferred to others of any priority.
  bool numa_aware = false;
};

// Chooses among factories. The process has one; see RegisterAllocatorFactory. Not thread-safe.
class RILLET_API AllocatorRegistry {
 public:
  // Fails if a factory has the same name and priority.
  Status Add(AllocatorFactory factory);

  // Null if no factory offers one.
  std::unique_ptr<Allocator> MakeAllocator() const;
  std::unique_ptr<SubAllocator> MakeSubAllocator(int numa_node,
                                                 std::vector<RegionVisitor> visitors) const;

 private:
  std::vector<AllocatorFactory> by_priority_;
};

}  // namespace rillet
