#include "device/device_memory.h"

#include <array>
#include <atomic>
#include <mutex>

#include "base/fork.h"
#include "memory/block_ledger.h"
#include "memory/quota.h"
#include "memory/shrinkable.h"
#include "rillet/memory/host_memory.h"

namespace rillet {
namespace {

std::atomic<int> open_devices = 0;

}  // namespace

// Counts its device and each live block as a reference, and deletes itself with the last.
class DeviceMemory::Account {
 public:
  Account(int numa_node, size_t limit) : numa_node_(numa_node), limit_(limit), ledger_(limit) {
    for (auto& kind : kinds_) {
      kind = limit == kNoLimit ? std::make_unique<Kind>() : std::make_unique<LimitedKind>();
    }
  }

  // A kind is looked up only when it is wanted, since that closes it to new visitors.
  Allocator& Find(bool gpu_compatible, bool nic_compatible) {
    Kind& kind = *kinds_[2 * gpu_compatible + nic_compatible];
    if (Allocator* known = kind.chosen.load(std::memory_order_acquire)) return *known;
    const ForkGuard fork_guard;
    const std::scoped_lock lock(mutex_);
    if (kind.source == nullptr) {
      kind.account = this;
      kind.source = &HostAllocator({numa_node_, gpu_compatible, nic_compatible});
      // An arena must hear when its last block goes. Plain malloc needs no layer.
      const bool direct = limit_ == kNoLimit && !kind.source->Stats();
      kind.chosen.store(direct ? kind.source : &kind, std::memory_order_release);
    }
    return *kind.chosen;
  }

  // Says whether that was the last reference.
  bool Release() {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) > 1) return false;
    delete this;
    return true;
  }

 private:
  struct Kind : Allocator, Shrinkable {
    void* Allocate(size_t bytes, size_t alignment) override {
      void* block = account->ledger_.Allocate(*source, bytes, alignment);
      if (block != nullptr) account->references_.fetch_add(1, std::memory_order_relaxed);
      return block;
    }
    void Deallocate(void* pointer) override {
      if (!account->ledger_.Remove(pointer)) return;
      source->Deallocate(pointer);
      if (account->Release() && open_devices == 0) ReleaseFreeHostMemory();
    }
    std::string ExhaustionReport(size_t bytes) const override {
      return account->ledger_.ExhaustionReport(*source, bytes);
    }
    std::optional<AllocatorStats> Stats() const override { return account->ledger_.Stats(); }
    void ReleaseFreeMemory() override { source->ReleaseFreeMemory(); }
    void Shrink(void* block, size_t bytes, size_t kept) override {
      ShrinkBlock(*source, block, bytes, kept);
      account->ledger_.Shrink(block, kept);
    }

    Account* account = nullptr;
    Allocator* source = nullptr;
    std::atomic<Allocator*> chosen = nullptr;
  };

  struct LimitedKind final : Kind, Quota {
    LimitedKind() { ++in_existence; }
    ~LimitedKind() override { --in_existence; }
    bool Reserve(size_t bytes) override { return account->ledger_.Reserve(bytes); }
    void Release(size_t bytes) override { account->ledger_.Release(bytes); }
  };

  const int numa_node_;
  const size_t limit_;
  BlockLedger ledger_;
  std::atomic<size_t> references_ = 1;
  std::mutex mutex_;
  std::array<std::unique_ptr<Kind>, 4> kinds_;
};

DeviceMemory::DeviceMemory(int numa_node, size_t limit) : account_(new Account(numa_node, limit)) {
  ++open_devices;
}

DeviceMemory::~DeviceMemory() {
  account_->Release();
  if (--open_devices == 0) ReleaseFreeHostMemory();
}

Allocator& DeviceMemory::allocator(const MemoryAttributes& attributes) {
  return account_->Find(attributes.gpu_compatible, attributes.nic_compatible);
}

}  // namespace rillet
