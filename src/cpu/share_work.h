#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "base/thread_pool.h"

namespace rillet::cpu {

// How many threads work of this many multiplications is worth.
inline int WorthwhileThreads(const ThreadPool& pool, double multiplications) {
  constexpr double kLeastForOne = 200'000;
  return static_cast<int>(std::clamp<double>(multiplications / kLeastForOne, 1, pool.threads()));
}

// Calls work(item, worker) for each of `items`. No two calls with one `worker`, which is below
// `workers`, overlap, so it can pick scratch memory. Workers start from their own shares, in which
// they find what they wrote in the step before still in cache, and then help with the others.
template <class Work>
void ShareWork(ThreadPool& pool, int workers, int64_t items, const Work& work) {
  constexpr int kMaxShares = 64;
  struct alignas(64) Share {
    int64_t next;
  };
  workers = static_cast<int>(std::min<int64_t>(workers, items));
  if (workers <= 1) {
    for (int64_t item = 0; item < items; ++item) work(item, 0);
    return;
  }
  const int count = std::min(workers, kMaxShares);
  Share shares[kMaxShares];
  for (int i = 0; i < count; ++i) shares[i].next = items * i / count;
  pool.Run(workers, [&](int worker) {
    for (int turn = 0; turn < count; ++turn) {
      const int share = (worker + turn) % count;
      const int64_t end = items * (share + 1) / count;
      const std::atomic_ref next(shares[share].next);
      for (int64_t item = 0; (item = next.fetch_add(1, std::memory_order_relaxed)) < end;)
        work(item, worker);
    }
  });
}

}  // namespace rillet::cpu
