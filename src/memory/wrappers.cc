#include "rillet/memory/wrappers.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "memory/block_ledger.h"
#include "memory/reports.h"

namespace rillet {
namespace {

using Band = std::array<unsigned char, GuardBandAllocator::kBandBytes>;

// Neighbouring bytes differ, so that no fill matches it.
constexpr Band kBand = [] {
  Band band{};
  for (size_t i = 0; i < band.size(); ++i) band[i] = 0xA5 ^ i;
  return band;
}();

MemoryCopier OrMemcpy(MemoryCopier copy) {
  if (copy) return copy;
  return [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); };
}

}  // namespace

AllocatorWrapper::AllocatorWrapper(Allocator& inner, size_t limit)
    : inner_(inner), ledger_(std::make_unique<BlockLedger>(limit)) {}

AllocatorWrapper::~AllocatorWrapper() = default;

std::optional<size_t> AllocatorWrapper::RequestedSize(const void* pointer) const {
  const auto block = ledger_->Find(pointer);
  return block ? std::optional(block->bytes) : std::nullopt;
}

std::string AllocatorWrapper::ExhaustionReport(size_t bytes) const {
  return ledger_->ExhaustionReport(inner_, bytes);
}

std::optional<AllocatorStats> AllocatorWrapper::Stats() const { return ledger_->Stats(); }

void AllocatorWrapper::ReleaseFreeMemory() { inner_.ReleaseFreeMemory(); }

TrackingAllocator::TrackingAllocator(Allocator& inner, const TrackingOptions& options)
    : AllocatorWrapper(inner, options.limit) {
  if (options.record_events) ledger_->RecordEvents();
}

void* TrackingAllocator::Allocate(size_t bytes, size_t alignment) {
  return ledger_->Allocate(inner_, bytes, alignment);
}

void TrackingAllocator::Deallocate(void* pointer) {
  if (ledger_->Remove(pointer)) inner_.Deallocate(pointer);
}

std::vector<AllocationEvent> TrackingAllocator::TakeEvents() { return ledger_->TakeEvents(); }

GuardBandAllocator::GuardBandAllocator(Allocator& inner, MemoryCopier copy)
    : AllocatorWrapper(inner), copy_(OrMemcpy(std::move(copy))) {}

void* GuardBandAllocator::Allocate(size_t bytes, size_t alignment) {
  const size_t margin = std::max(alignment, kBandBytes);
  auto* block = static_cast<char*>(ledger_->Allocate(inner_, bytes, alignment, margin));
  if (block != nullptr) {
    copy_(block - kBandBytes, kBand.data(), kBandBytes);
    copy_(block + bytes, kBand.data(), kBandBytes);
  }
  return block;
}

void GuardBandAllocator::Deallocate(void* pointer) {
  const auto block = ledger_->Remove(pointer);
  if (!block) return;
  Band before;
  Band after;
  copy_(before.data(), static_cast<char*>(pointer) - kBandBytes, kBandBytes);
  copy_(after.data(), static_cast<char*>(pointer) + block->bytes, kBandBytes);
  inner_.Deallocate(block->base);
  if (before != kBand || after != kBand) {
    ReportFault(
        absl::StrCat("memory was written ", before != kBand ? "before the start" : "past the end",
                     " of the block of ", block->bytes, " bytes at 0x", absl::Hex(pointer)));
  }
}

NanFillAllocator::NanFillAllocator(Allocator& inner, MemoryCopier copy)
    : AllocatorWrapper(inner), copy_(OrMemcpy(std::move(copy))) {}

void* NanFillAllocator::Allocate(size_t bytes, size_t alignment) {
  void* block = ledger_->Allocate(inner_, bytes, alignment);
  if (block != nullptr) Fill(block, bytes);
  return block;
}

void NanFillAllocator::Deallocate(void* pointer) {
  if (const auto block = ledger_->Remove(pointer)) {
    Fill(pointer, block->bytes);
    inner_.Deallocate(pointer);
  }
}

void NanFillAllocator::Fill(void* pointer, size_t bytes) const {
  std::array<unsigned char, 16384> ones;
  std::memset(ones.data(), 0xFF, std::min(bytes, ones.size()));
  for (size_t done = 0; done < bytes; done += ones.size()) {
    copy_(static_cast<char*>(pointer) + done, ones.data(), std::min(bytes - done, ones.size()));
  }
}

}  // namespace rillet
