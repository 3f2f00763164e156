// TensorFlow's own allocators, as a library that memory_bench loads. `./dev bench memory` compiles
// it in the oracle environment, which alone has these headers.
#include "contender.h"

#if __has_include("xla/tsl/framework/bfc_allocator.h")
#include "tensorflow/core/common_runtime/pool_allocator.h"
#include "xla/tsl/framework/bfc_allocator.h"

namespace rillet::bench {
namespace {

template <class Allocator>
class Peer final : public Contender {
 public:
  template <class... Arguments>
  explicit Peer(Arguments&&... arguments) : allocator_(std::forward<Arguments>(arguments)...) {}

  void* Allocate(size_t bytes) override { return allocator_.AllocateRaw(64, bytes); }
  void Deallocate(void* pointer) override { allocator_.DeallocateRaw(pointer); }
  size_t PeakBytesInUse() override { return allocator_.GetStats()->peak_bytes_in_use; }

 private:
  Allocator allocator_;
};

}  // namespace

extern "C" Contender* MakeTensorFlowContender(Kind kind, size_t limit) {
  auto* source = new tensorflow::BasicCPUAllocator(tsl::port::kNUMANoAffinity, {}, {});
  if (kind == Kind::kPool) {
    return new Peer<tensorflow::PoolAllocator>(limit, false, source, new tensorflow::NoopRounder,
                                               "pool");
  }
  return new Peer<tsl::BFCAllocator>(
      std::unique_ptr<tsl::SubAllocator>(source), limit, "bfc",
      tsl::BFCAllocator::Options{.allow_growth = kind == Kind::kGrowingArena});
}

}  // namespace rillet::bench
#endif
