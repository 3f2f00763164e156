// Rillet's arena as the two functions that torch.cuda.memory.CUDAPluggableAllocator loads.
//
// PyTorch names only the stream on which a block was allocated, and drops Tensor.record_stream()
// for such an allocator. So a freed block waits for the work of every stream of its card.
#include <deque>
#include <map>
#include <set>
#include <stdexcept>

#include "plugins/cuda/stream.h"
#include "rillet/memory/bfc_allocator.h"

namespace rillet::cuda {
namespace {

// Called with the card's context current.
class DeviceMemory final : public SubAllocator {
 public:
  explicit DeviceMemory(int card) : SubAllocator(card) {}

 private:
  void* Obtain(size_t bytes, size_t) override {
    void* base = nullptr;
    Check(cudaMalloc(&base, bytes), "allocate device memory");
    return base;
  }
  void Release(void* base, size_t) noexcept override { static_cast<void>(cudaFree(base)); }
};

bool IsCapturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  Check(cudaStreamIsCapturing(stream, &status), "inspect a stream");
  return status != cudaStreamCaptureStatusNone;
}

class TorchArena {
 public:
  explicit TorchArena(int card) : context_(card), arena_(std::make_unique<DeviceMemory>(card)) {}

  void* Allocate(size_t bytes, cudaStream_t stream) {
    const Context::Scope scope(context_);
    const std::scoped_lock lock(mutex_);
    const bool captured = IsCapturing(stream);
    if (captured) capturing_.insert(stream);
    // Freed blocks are marked here and not as they come, because marking spoils a capture, and only
    // an allocation names the stream that is in use now. One event serves all of them, too.
    std::erase_if(capturing_, [](cudaStream_t other) { return !IsCapturing(other); });
    if (capturing_.empty()) Mark();
    Reclaim(kMaxWaitingBytes);
    void* block = arena_.Allocate(bytes, kAlignment);
    if (block == nullptr) {
      Reclaim(0);
      block = arena_.Allocate(bytes, kAlignment);
    }
    if (block == nullptr) Throw(Code::kResourceExhausted, arena_.ExhaustionReport(bytes));
    if (captured) in_graphs_.insert(block);
    return block;
  }

  void Free(void* block, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    // A graph may be replayed at any time, and we are not told of its end.
    if (in_graphs_.contains(block)) return;
    unmarked_.blocks.push_back(block);
    unmarked_.bytes += bytes;
  }

 private:
  // That of PyTorch's own allocator.
  static constexpr size_t kAlignment = 512;
  // A host that runs further ahead of the card than this waits, so that the arena does not grow.
  static constexpr size_t kMaxWaitingBytes = size_t{512} << 20;

  struct Freed {
    std::vector<void*> blocks;
    size_t bytes = 0;
    std::unique_ptr<Event> event;
  };

  void Mark() {
    if (unmarked_.blocks.empty()) return;
    unmarked_.event = std::make_unique<Event>(context_, false);
    // Another thread may be capturing a stream that no allocation has named.
    if (!context_.RecordAllWork(unmarked_.event->get())) return;
    waiting_.emplace_back() = std::exchange(unmarked_, {});
    waiting_bytes_ += waiting_.back().bytes;
  }

  // Frees what no stream needs any more, and waits until at most `allowed` bytes are left.
  void Reclaim(size_t allowed) {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Freed& oldest = waiting_.front();
      if (waiting_bytes_ > allowed) {
        Check(cudaEventSynchronize(oldest.event->get()), "finish its work");
      } else if (!oldest.event->Reached()) {
        return;
      }
      for (void* block : oldest.blocks) arena_.Deallocate(block);
      waiting_bytes_ -= oldest.bytes;
    }
  }

  Context context_;
  std::mutex mutex_;
  BfcAllocator arena_;
  Freed unmarked_;
  std::deque<Freed> waiting_;
  size_t waiting_bytes_ = 0;
  std::set<cudaStream_t> capturing_;
  std::set<void*> in_graphs_;
};

TorchArena& ArenaOf(int card) {
  // Never destroyed: tensors are freed while the process ends.
  static auto& mutex = *new std::mutex;
  static auto& arenas = *new std::map<int, TorchArena>;
  const std::scoped_lock lock(mutex);
  return arenas.try_emplace(card, card).first->second;
}

}  // namespace
}  // namespace rillet::cuda

// PyTorch does not look for a null result, but turns an exception into a RuntimeError.
extern "C" [[gnu::visibility("default")]] void* rillet_cuda_alloc(size_t bytes, int card,
                                                                  cudaStream_t stream) {
  if (bytes == 0) return nullptr;
  const rillet::Result<void*> block =
      rillet::Guard([&] { return rillet::cuda::ArenaOf(card).Allocate(bytes, stream); });
  if (!block) throw std::runtime_error(block.status().message());
  return *block;
}

// It is called from destructors, so it cannot report; if the host is out of memory, a block leaks.
extern "C" [[gnu::visibility("default")]] void rillet_cuda_free(void* block, size_t bytes, int card,
                                                                cudaStream_t) {
  if (block == nullptr) return;
  static_cast<void>(rillet::Guard([&] { rillet::cuda::ArenaOf(card).Free(block, bytes); }));
}
