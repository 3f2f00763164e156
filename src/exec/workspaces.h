#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/spin_lock.h"
#include "exec/expiry.h"
#include "rillet/tensor.h"
#include "tensor/idle_memory.h"

namespace rillet {

class Queue;

// The memory that one run of a plan works in. Between loans it remembers the last one.
class Workspace {
 public:
  // While nothing is lent, an address that is good for no bytes.
  std::byte* data() const { return data_; }
  int64_t bytes() const { return bytes_; }
  // Two loans of one pool have the same number if they are of the same memory.
  uint64_t serial() const { return serial_; }

  // Gives it memory that no pool lent, and that it never gives back. That must outlive it.
  void Keep(Tensor& memory) {
    data_ = memory.data();
    bytes_ = memory.size();
    kept_ = true;
  }

 private:
  friend class Workspaces;

  alignas(kDefaultAlignment) static inline std::byte nothing_[1];

  std::byte* data_ = nothing_;
  int64_t bytes_ = 0;
  uint64_t serial_ = 0;
  size_t place_ = 0;
  bool kept_ = false;
};

// A session's working memory from one allocator, which all its plans and callers share. What is
// idle yields to the allocator's limit, and goes back when no run has needed it for two seconds.
class Workspaces {
 public:
  explicit Workspaces(Allocator& allocator);
  ~Workspaces();

  // Makes `workspace` hold at least `bytes`, uninitialised. What it held before is given back.
  // On an accelerator, `queue` is the one that will work in it. That may still be so when it is
  // given back, so no other queue gets it until all of this one's have been. The outermost plan of
  // a run therefore borrows one even if it needs none, and gives it back when the queue has ended.
  void Borrow(Workspace& workspace, int64_t bytes, const Queue* queue = nullptr) {
    if (bytes > workspace.bytes_) Lend(workspace, bytes, queue);
  }
  void GiveBack(Workspace& workspace) noexcept {
    if (workspace.bytes_ > 0 && !workspace.kept_) TakeBack(workspace);
  }

  // Frees what has expired, in every session of the process and in the recycler. Each run ends with
  // this, which is one load while there is nothing large to free.
  static void FreeStale() noexcept;

 private:
  using Clock = Expiry::Clock;

  // Memory, which gives its pages back to the system when it goes.
  struct Memory {
    Memory(Allocator& allocator, int64_t bytes);
    ~Memory();

    Allocator& allocator;
    Tensor tensor;
  };

  struct Block {
    bool free() const { return memory != nullptr && lent_bytes == 0 && queue == nullptr; }

    // Null in a place that is vacant.
    std::shared_ptr<Memory> memory;
    int64_t bytes = 0;
    uint64_t serial = 0;
    // 0 while it is idle.
    int64_t lent_bytes = 0;
    const Queue* queue = nullptr;
    // Whether its end was given up during a loan.
    bool shrunk = false;
    Clock::time_point expiry;
  };

  void Lend(Workspace& workspace, int64_t bytes, const Queue* queue);
  void TakeBack(Workspace& workspace) noexcept;
  // These three need the lock.
  Block* FindIdle(const Workspace& last, int64_t bytes, const Queue* queue);
  Block* FindOutgrown(int64_t bytes, const Queue* queue);
  void Hand(Block& block, Workspace& workspace, int64_t bytes, const Queue* queue);

  bool GiveUpSome();
  std::shared_ptr<Memory> TakeStale(Clock::time_point now);

  Allocator& allocator_;
  // Whether bytes that are never touched cost nothing.
  const bool lazy_;
  SpinLock lock_;
  std::vector<Block> blocks_;
  uint64_t serials_ = 0;
  const IdleMemory idle_memory_;
};

}  // namespace rillet
