#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "rillet/memory/allocator.h"
#include "rillet/memory/sub_allocator.h"

namespace rillet {

// A queue of work that runs in order, apart from the host: a GPU stream, a DMA channel. An arena
// calls these under its lock, so they must not wait, throw or use the arena.
class RILLET_API Stream {
 public:
  virtual ~Stream() = default;

  // Names the point after all the work queued so far; for example by recording an event.
  virtual uint64_t Mark() = 0;
  // Whether all the work before a mark has ended.
  virtual bool Reached(uint64_t mark) = 0;
};

struct BfcOptions {
  // The arena never holds more than this from its sub-allocator.
  size_t limit = kNoLimit;
  // On, regions are taken as needed and double from 2 MiB. Off, the first allocation reserves the
  // whole limit as one region.
  bool grow = true;
};

struct BlockRequest {
  size_t bytes = 0;
  size_t alignment = kDefaultAlignment;
  // Names the block in exhaustion reports. The text must outlive the block.
  const char* holder = nullptr;
  // The stream that will use the block first. It may get a block that still waits for that stream.
  const Stream* stream = nullptr;
};

// The blocks whose size is at least `min_size` and below twice that.
struct BinInfo {
  size_t min_size = 0;
  size_t blocks_in_use = 0;
  size_t bytes_in_use = 0;
  size_t bytes_requested = 0;
  size_t free_blocks = 0;
  size_t free_bytes = 0;

  bool operator==(const BinInfo&) const = default;
};

// An arena that serves each request from the smallest free block that fits, the lowest of equals,
// and joins free neighbours. It never reads or writes the memory that it manages, and never waits
// for memory. Bad frees go to the fault handler. Destroying it frees all its regions.
class RILLET_API BfcAllocator final : public Allocator {
 public:
  // Sizes round up to a multiple of this, and every block is at least so aligned.
  static constexpr size_t kGranule = 256;

  explicit BfcAllocator(std::unique_ptr<SubAllocator> source, const BfcOptions& options = {});
  ~BfcAllocator() override;

  void* Allocate(size_t bytes, size_t alignment = kDefaultAlignment) override;
  void* Allocate(const BlockRequest& request);
  void Deallocate(void* pointer) override;
  // Frees the block once the work queued on `stream` so far has ended; until then it is in use.
  void DeallocateAfter(void* pointer, const std::shared_ptr<Stream>& stream);

  // Nothing, unless `pointer` is a live block of this arena.
  std::optional<size_t> RequestedSize(const void* pointer) const;
  std::optional<size_t> AllocatedSize(const void* pointer) const;

  std::string ExhaustionReport(size_t bytes) const override;
  std::optional<AllocatorStats> Stats() const override;
  // Restarts the count of allocations, the peaks and the largest allocation.
  void ResetStats();
  // The bins that hold any block, smallest first.
  std::vector<BinInfo> Bins() const;
  // Gives back every region that has no block in use.
  void ReleaseFreeMemory() override;

 private:
  class Arena;
  const std::unique_ptr<Arena> arena_;
};

}  // namespace rillet
