#include "rillet/memory/registry.h"

#include <algorithm>

#include "base/error.h"

namespace rillet {

Status AllocatorRegistry::Add(AllocatorFactory factory) {
  return Guard([&] {
    for (const AllocatorFactory& other : by_priority_) {
      if (other.name == factory.name && other.priority == factory.priority) {
        Fail(Code::kAlreadyExists, "allocator factory '", factory.name,
             "' is already registered with priority ", factory.priority);
      }
    }
    const auto place = std::ranges::upper_bound(by_priority_, factory.priority, std::greater(),
                                                &AllocatorFactory::priority);
    by_priority_.insert(place, std::move(factory));
  });
}

std::unique_ptr<Allocator> AllocatorRegistry::MakeAllocator() const {
  for (const AllocatorFactory& factory : by_priority_) {
    if (factory.make_allocator) return factory.make_allocator();
  }
  return nullptr;
}

std::unique_ptr<SubAllocator> AllocatorRegistry::MakeSubAllocator(
    int numa_node, std::vector<RegionVisitor> visitors) const {
  const AllocatorFactory* best = nullptr;
  for (const AllocatorFactory& factory : by_priority_) {
    if (factory.make_sub_allocator && (best == nullptr || factory.numa_aware > best->numa_aware)) {
      best = &factory;
    }
  }
  return best != nullptr ? best->make_sub_allocator(numa_node, std::move(visitors)) : nullptr;
}

}  // namespace rillet
