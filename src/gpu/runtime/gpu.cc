#include "gpu/runtime/gpu.h"

#include <mutex>

#include "absl/strings/str_split.h"
#include "gpu/abi/outcome.h"
#include "gpu/runtime/lane.h"
#include "memory/reports.h"
#include "rillet/memory/wrappers.h"

namespace rillet::gpu {
namespace {

class CardSubAllocator final : public SubAllocator {
 public:
  CardSubAllocator(Card& card, MemoryKind kind, int index, const Visitors& visitors)
      : SubAllocator(index, visitors[static_cast<size_t>(kind)]), card_(card), kind_(kind) {}

 private:
  void* Obtain(size_t bytes, size_t alignment) override {
    Require(alignment <= kAlignment, "a GPU's driver aligns memory to ", kAlignment, " bytes, not ",
            alignment);
    void* base = nullptr;
    Check(card_.Allocate(kind_, bytes, &base), "get more memory from the GPU's driver");
    return base;
  }

  void Release(void* base, size_t) noexcept override {
    // It fails only after a fault, which the run has reported, or while the process exits.
    std::ignore = card_.Free(kind_, base);
  }

  Card& card_;
  const MemoryKind kind_;
};

std::unique_ptr<Card> OpenCard(Backend& backend, DriverGpuId id) {
  Card* card = nullptr;
  Check(backend.Open(static_cast<int>(id), &card), "open the GPU");
  return std::unique_ptr<Card>(card);
}

}  // namespace

MemoryMode MemoryMode::Parse(std::string_view words) {
  MemoryMode mode;
  for (const std::string_view word :
       absl::StrSplit(words, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    bool* flag = word == "unified"  ? &mode.unified
                 : word == "malloc" ? &mode.malloc
                 : word == "guard"  ? &mode.guard
                 : word == "nan"    ? &mode.nan
                                    : nullptr;
    Require(flag != nullptr, "RILLET_GPU_MEMORY has '", word,
            "'; the choices are unified, malloc, guard and nan");
    *flag = true;
  }
  return mode;
}

// The arena, with frees in stream order. The debugging modes wait for the lane instead.
class Gpu::Memory final : public Allocator {
 public:
  Memory(Gpu& gpu, const Visitors& visitors) : gpu_(gpu) {
    const MemoryMode& mode = gpu.mode();
    const DeviceInfo& info = gpu.layout().info;
    auto source = std::make_unique<CardSubAllocator>(
        gpu.card(), mode.unified ? MemoryKind::kUnified : MemoryKind::kDevice, info.index,
        visitors);
    if (mode.malloc) {
      Push<PoolAllocator>(std::move(source), PoolOptions{.capacity = 0});
      Push<TrackingAllocator>(top(), TrackingOptions{.limit = info.memory_limit});
    } else {
      auto& arena = Push<BfcAllocator>(std::move(source), BfcOptions{.limit = info.memory_limit});
      if (!mode.debugs()) ordered_ = &arena;
    }
    if (mode.guard || mode.nan) copies_ = NewStream(gpu.card());
    const MemoryCopier copy = std::bind_front(&Memory::CopyNow, this);
    if (mode.guard) Push<GuardBandAllocator>(top(), copy);
    if (mode.nan) Push<NanFillAllocator>(top(), copy);
  }

  ~Memory() override {
    while (!layers_.empty()) layers_.pop_back();
  }

  void* Allocate(size_t bytes, size_t alignment) override {
    alignment = std::max(alignment, kAlignment);
    if (ordered_ == nullptr) return top().Allocate(bytes, alignment);
    Lane* lane = OwnLane();
    const BlockRequest request = {.bytes = bytes, .alignment = alignment, .stream = lane};
    void* block = ordered_->Allocate(request);
    if (block != nullptr || lane == nullptr) return block;
    // What the lane has freed may be enough.
    lane->Drain();
    return ordered_->Allocate(request);
  }

  void Deallocate(void* pointer) override {
    if (Lane* lane = OwnLane()) {
      if (ordered_ != nullptr &&
          Guard([&] { ordered_->DeallocateAfter(pointer, lane->shared_from_this()); }).ok())
        return;
      lane->Drain();
    }
    top().Deallocate(pointer);
  }

  std::string ExhaustionReport(size_t bytes) const override {
    return top().ExhaustionReport(bytes);
  }
  std::optional<AllocatorStats> Stats() const override {
    return layers_[gpu_.mode().malloc]->Stats();
  }
  void ReleaseFreeMemory() override { top().ReleaseFreeMemory(); }

 private:
  Allocator& top() const { return *layers_.back(); }

  template <class Layer, class... Arguments>
  Layer& Push(Arguments&&... arguments) {
    layers_.push_back(std::make_unique<Layer>(std::forward<Arguments>(arguments)...));
    return static_cast<Layer&>(top());
  }

  Lane* OwnLane() const {
    Lane* lane = Lane::Current();
    return lane != nullptr && &lane->gpu() == &gpu_ ? lane : nullptr;
  }

  // It is called from destructors, so it cannot throw.
  void CopyNow(void* to, const void* from, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    Outcome outcome = copies_->Copy(from, to, bytes);
    if (outcome.ok()) outcome = copies_->Synchronize();
    if (!outcome.ok()) ReportFault(absl::StrCat("cannot check GPU memory: ", outcome.message));
  }

  Gpu& gpu_;
  std::mutex mutex_;
  std::unique_ptr<Stream> copies_;
  // Each uses the one before.
  std::vector<std::unique_ptr<Allocator>> layers_;
  BfcAllocator* ordered_ = nullptr;
};

Gpu::Gpu(Backend& backend, const LogicalGpu& layout, const MemoryMode& mode,
         const Visitors& visitors)
    : layout_(layout),
      mode_(mode),
      card_(OpenCard(backend, layout.driver)),
      pinned_(std::make_unique<CardSubAllocator>(*card_, MemoryKind::kPinned,
                                                 layout.info.locality.numa_node, visitors),
              {.auto_resize = true, .rounder = RoundToPowerOfTwo}),
      memory_(std::make_unique<Memory>(*this, visitors)) {}

Gpu::~Gpu() = default;

Allocator& Gpu::memory() { return *memory_; }

}  // namespace rillet::gpu
