// Allocators that watch another one, which must outlive them. Each sends double and foreign frees
// to the fault handler. RILLET_MEMORY_DEBUG=track,guard,nan (or all) puts them on host memory.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "rillet/memory/allocator.h"

namespace rillet {

class BlockLedger;

class RILLET_API AllocatorWrapper : public Allocator {
 public:
  ~AllocatorWrapper() override;

  // Nothing, unless `pointer` is a live block of this wrapper.
  std::optional<size_t> RequestedSize(const void* pointer) const;

  std::string ExhaustionReport(size_t bytes) const override;
  // In requested bytes.
  std::optional<AllocatorStats> Stats() const override;
  void ReleaseFreeMemory() override;

 protected:
  explicit AllocatorWrapper(Allocator& inner, size_t limit = kNoLimit);

  Allocator& inner_;
  const std::unique_ptr<BlockLedger> ledger_;
};

struct TrackingOptions {
  // Requests that would bring the bytes in use above this fail.
  size_t limit = kNoLimit;
  bool record_events = false;
};

struct AllocationEvent {
  // Blocks are numbered from 0, in the order of their allocation.
  uint64_t block = 0;
  size_t bytes = 0;
  bool freed = false;

  bool operator==(const AllocationEvent&) const = default;
};

// Keeps statistics, and may enforce a limit and record a trace.
class RILLET_API TrackingAllocator final : public AllocatorWrapper {
 public:
  explicit TrackingAllocator(Allocator& inner, const TrackingOptions& options = {});

  void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) override;
  void Deallocate(void* pointer) override;

  // The events since the last call.
  std::vector<AllocationEvent> TakeEvents();
};

// Copies between the host and the wrapped memory, in either direction. Empty means memcpy.
using MemoryCopier = std::function<void(void* to, const void* from, size_t bytes)>;

// Puts a pattern just before and after each block, and reports a fault if it has changed when the
// block is freed.
class RILLET_API GuardBandAllocator final : public AllocatorWrapper {
 public:
  static constexpr size_t kBandBytes = 64;

  explicit GuardBandAllocator(Allocator& inner, MemoryCopier copy = {});

  void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) override;
  void Deallocate(void* pointer) override;

 private:
  const MemoryCopier copy_;
};

// Fills new and freed blocks with bytes that are NaN in every floating-point type, so that a read
// of unwritten or freed memory shows in the results.
class RILLET_API NanFillAllocator final : public AllocatorWrapper {
 public:
  explicit NanFillAllocator(Allocator& inner, MemoryCopier copy = {});

  void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) override;
  void Deallocate(void* pointer) override;

 private:
  void Fill(void* pointer, size_t bytes) const;

  const MemoryCopier copy_;
};

}  // namespace rillet
