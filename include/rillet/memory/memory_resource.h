#pragma once

#include <memory_resource>
#include <new>

#include "rillet/memory/allocator.h"

namespace rillet {

// Lets std::pmr containers use an allocator of host memory, which must outlive them.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  explicit MemoryResource(Allocator& allocator) : allocator_(allocator) {}

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    // std::pmr wants an address even for zero bytes.
    void* pointer = allocator_.Allocate(bytes > 0 ? bytes : 1, alignment);
    if (pointer == nullptr) throw std::bad_alloc();
    return pointer;
  }
  void do_deallocate(void* pointer, size_t, size_t) override { allocator_.Deallocate(pointer); }
  bool do_is_equal(const memory_resource& other) const noexcept override {
    const auto* resource = dynamic_cast<const MemoryResource*>(&other);
    return resource != nullptr && &resource->allocator_ == &allocator_;
  }

  Allocator& allocator_;
};

}  // namespace rillet
