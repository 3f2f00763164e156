#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/hash_table.h"
#include "exec/plan.h"
#include "tensor/idle_memory.h"

namespace rillet {

// Whether the feeds have the dtypes and shapes that the graph was made for.
bool Accepts(const Graph& graph, std::span<const Tensor> feeds);

// A request's most recently used plans, as many as fit in a budget of bytes. Those that no run is
// using yield to the device's memory limit. Thread-safe; plans are freed outside its lock, so call
// Reset() and Add() outside any lock that runs wait for.
class PlanCache {
 public:
  static constexpr size_t kMaxPlans = 512;

  explicit PlanCache(Device& device);

  // `common` is the graph that all its plans will be made from. Its constants cost them nothing.
  void Reset(const Graph& common);

  // Null if there is none.
  std::shared_ptr<const Plan> Find(std::span<const Tensor> feeds);
  // It replaces a plan for the same feeds.
  void Add(std::shared_ptr<const Plan> plan);

 private:
  // What identifies a constant, and its bytes.
  using Held = std::pair<const void*, int64_t>;
  struct Entry {
    std::shared_ptr<const Plan> plan;
    size_t key = 0;
    // Roughly, and without the constants, which other plans may hold too.
    int64_t bytes = 0;
    std::vector<Held> constants;
  };
  using Entries = std::list<Entry>;
  using Constants = HashSet<const void*>;

  // Needs the lock.
  void Evict(Entries::iterator entry, Entries& evicted);
  bool GiveUpSome();

  std::mutex mutex_;
  std::shared_ptr<const Constants> common_constants_;
  // The most recently used comes first.
  Entries entries_;
  HashMap<size_t, Entries::iterator> by_key_;
  // How often the entries list each constant. It counts once in `bytes_`.
  HashMap<Held, int> holders_;
  int64_t bytes_ = 0;
  const IdleMemory idle_memory_;
};

}  // namespace rillet
