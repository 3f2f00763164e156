#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/spin_lock.h"
#include "rillet/memory/allocator.h"
#include "rillet/memory/wrappers.h"

namespace rillet {

// Accounts for blocks that come from other allocators, within a limit. Thread-safe.
class BlockLedger {
 public:
  struct Block {
    // What the source returned.
    void* base = nullptr;
    size_t bytes = 0;
    uint64_t number = 0;
  };

  explicit BlockLedger(size_t limit) : stats_{.limit = limit} {}

  // Takes `margin` more bytes on each side, which do not count. It is a multiple of `alignment`.
  void* Allocate(Allocator& source, size_t bytes, size_t alignment, size_t margin = 0);
  // Forgets a block, which the caller then frees. If it is not live, reports a fault, unless it is
  // null, and returns nothing.
  std::optional<Block> Remove(const void* pointer);
  // Counts at most `kept` bytes of a live block from now on. Not for a ledger that records events.
  void Shrink(const void* pointer, size_t kept);

  // As Quota's: memory that lies elsewhere, and counts as in use.
  bool Reserve(size_t bytes);
  void Release(size_t bytes);

  std::optional<Block> Find(const void* pointer) const;
  AllocatorStats Stats() const;
  // The source's own report, if the limit is not to blame.
  std::string ExhaustionReport(const Allocator& source, size_t bytes) const;

  void RecordEvents();
  std::vector<AllocationEvent> TakeEvents();

 private:
  void* Record(void* base, size_t bytes, size_t margin);
  size_t Room() const { return stats_.limit - stats_.bytes_in_use - bytes_promised_; }

  mutable SpinLock mutex_;
  AllocatorStats stats_;
  // Requests that are with the source. They count against the limit, but are not yet in use.
  size_t bytes_promised_ = 0;
  std::unordered_map<const void*, Block> blocks_;
  bool recording_ = false;
  // While recording, it has room for the freeing of every live block.
  std::vector<AllocationEvent> events_;
};

}  // namespace rillet
