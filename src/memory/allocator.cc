#include "rillet/memory/allocator.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace rillet {
namespace {

class SystemAllocator final : public Allocator {
 public:
  void* Allocate(size_t bytes, size_t alignment) override {
    void* pointer = nullptr;
    if (bytes == 0 || posix_memalign(&pointer, std::max(alignment, sizeof(void*)), bytes) != 0) {
      return nullptr;
    }
    return pointer;
  }
  void Deallocate(void* pointer) override { std::free(pointer); }
};

}  // namespace

std::string Allocator::ExhaustionReport(size_t bytes) const {
  return absl::StrCat("out of memory: asked for ", bytes, " bytes");
}

Allocator& CpuAllocator() {
  static auto* allocator = new SystemAllocator;
  return *allocator;
}

}  // namespace rillet
