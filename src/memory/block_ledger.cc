#include "memory/block_ledger.h"

#include <algorithm>
#include <new>

#include "memory/reports.h"

namespace rillet {

void* BlockLedger::Allocate(Allocator& source, size_t bytes, size_t alignment, size_t margin) {
  if (bytes == 0 || margin > (SIZE_MAX - bytes) / 2) return nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (bytes > Room()) return nullptr;
    bytes_promised_ += bytes;
  }
  void* base = source.Allocate(bytes + 2 * margin, alignment);
  try {
    return Record(base, bytes, margin);
  } catch (const std::bad_alloc&) {
    source.Deallocate(base);
    return nullptr;
  }
}

void* BlockLedger::Record(void* base, size_t bytes, size_t margin) {
  const std::scoped_lock lock(mutex_);
  bytes_promised_ -= bytes;
  if (base == nullptr) return nullptr;
  const size_t events = events_.size() + blocks_.size() + 2;
  if (recording_ && events > events_.capacity()) events_.reserve(2 * events);
  void* pointer = static_cast<char*>(base) + margin;
  blocks_[pointer] = {base, bytes, stats_.allocations};
  if (recording_) events_.push_back({.block = stats_.allocations, .bytes = bytes});
  ++stats_.allocations;
  stats_.bytes_in_use += bytes;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  stats_.largest_allocation = std::max(stats_.largest_allocation, bytes);
  return pointer;
}

std::optional<BlockLedger::Block> BlockLedger::Remove(const void* pointer) {
  if (pointer == nullptr) return std::nullopt;
  if (const std::scoped_lock lock(mutex_); const auto entry = blocks_.extract(pointer)) {
    const Block& block = entry.mapped();
    stats_.bytes_in_use -= block.bytes;
    if (recording_) events_.push_back({.block = block.number, .bytes = block.bytes, .freed = true});
    return block;
  }
  ReportBadFree(pointer);
  return std::nullopt;
}

void BlockLedger::Shrink(const void* pointer, size_t kept) {
  const std::scoped_lock lock(mutex_);
  const auto entry = blocks_.find(pointer);
  if (entry == blocks_.end() || entry->second.bytes <= kept) return;
  stats_.bytes_in_use -= entry->second.bytes - kept;
  entry->second.bytes = kept;
}

bool BlockLedger::Reserve(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > Room()) return false;
  stats_.bytes_in_use += bytes;
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  return true;
}

void BlockLedger::Release(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  stats_.bytes_in_use -= bytes;
}

std::optional<BlockLedger::Block> BlockLedger::Find(const void* pointer) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = blocks_.find(pointer);
  return entry != blocks_.end() ? std::optional(entry->second) : std::nullopt;
}

AllocatorStats BlockLedger::Stats() const {
  const std::scoped_lock lock(mutex_);
  AllocatorStats stats = stats_;
  stats.bytes_reserved = stats.bytes_in_use;
  stats.peak_bytes_reserved = stats.peak_bytes_in_use;
  if (stats.limit != kNoLimit) stats.largest_free_block = Room();
  return stats;
}

std::string BlockLedger::ExhaustionReport(const Allocator& source, size_t bytes) const {
  const AllocatorStats stats = Stats();
  if (stats.limit == kNoLimit || bytes <= stats.largest_free_block) {
    return source.ExhaustionReport(bytes);
  }
  std::vector<HeldBlock> held;
  {
    const std::scoped_lock lock(mutex_);
    held.reserve(blocks_.size());
    for (const auto& [pointer, block] : blocks_) held.push_back({.bytes = block.bytes});
  }
  return DescribeExhaustion(bytes, stats, held);
}

void BlockLedger::RecordEvents() {
  const std::scoped_lock lock(mutex_);
  events_.reserve(blocks_.size());
  recording_ = true;
}

std::vector<AllocationEvent> BlockLedger::TakeEvents() {
  const std::scoped_lock lock(mutex_);
  std::vector<AllocationEvent> events = events_;
  events_.clear();
  return events;
}

}  // namespace rillet
