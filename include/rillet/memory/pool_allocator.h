#pragma once

#include <cstdint>
#include <memory>

#include "rillet/memory/allocator.h"
#include "rillet/memory/sub_allocator.h"

namespace rillet {

// Maps a request to the size that is allocated and pooled. A result below the request fails it.
using SizeRounder = size_t (*)(size_t bytes);
RILLET_API size_t RoundToPowerOfTwo(size_t bytes);

struct PoolOptions {
  // The most freed buffers that are kept. 0 bypasses the pool and its counters.
  size_t capacity = 100;
  // Raises the capacity, to 100 and then by tenths, while evictions and misses are frequent.
  bool auto_resize = false;
  // Null keeps sizes as they are.
  SizeRounder rounder = nullptr;
};

struct PoolCounters {
  uint64_t hits = 0;
  uint64_t returns = 0;
  // Requests that went to the sub-allocator.
  uint64_t allocations = 0;
  uint64_t evictions = 0;

  bool operator==(const PoolCounters&) const = default;
};

// Keeps freed buffers for later requests of the same rounded size, and evicts the one returned
// longest ago. Each buffer is a region of its own. It never reads or writes them, so they may be
// device memory. Bad frees go to the fault handler. Destroying it frees all its buffers.
class RILLET_API PoolAllocator final : public Allocator {
 public:
  explicit PoolAllocator(std::unique_ptr<SubAllocator> source, const PoolOptions& options = {});
  ~PoolAllocator() override;

  void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) override;
  void Deallocate(void* pointer) override;
  std::string ExhaustionReport(size_t bytes) const override;
  void ReleaseFreeMemory() override;

  // Frees the pooled buffers and resets the counters.
  void Clear();
  PoolCounters counters() const;
  size_t capacity() const;

 private:
  class Pool;
  const std::unique_ptr<Pool> pool_;
};

}  // namespace rillet
