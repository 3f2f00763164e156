#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"

namespace rillet {

// Runs parallel loops. The caller works too, so `threads - 1` workers exist; they start on first
// use, spin briefly between loops, and then sleep. Any thread may call at any time, also from a
// task: the workers serve all open loops in turn, each with its caller's default allocator.
class ThreadPool {
 public:
  // Each worker first calls `on_start` with its number, from 1; for example to pin itself.
  explicit ThreadPool(int threads, std::function<void(int worker)> on_start = {});
  ~ThreadPool();

  int threads() const { return threads_; }

  // Calls task(0) to task(count - 1), and returns when all have ended. If some throw, the
  // exception of the lowest is thrown here.
  void Run(int count, absl::FunctionRef<void(int task)> task);

  // Covers [0, count) with calls of range(begin, end). `cost` is an item's rough time in cycles;
  // cheap loops stay on the caller. The split depends only on the arguments and threads().
  void ParallelFor(int64_t count, double cost,
                   absl::FunctionRef<void(int64_t begin, int64_t end)> range) {
    if (threads_ == 1 || count < 2 || static_cast<double>(count) * cost < 2 * kMinTaskCycles) {
      if (count > 0) range(0, count);
    } else {
      Split(count, cost, range);
    }
  }

 private:
  class Crew;
  static constexpr double kMinTaskCycles = 10'000;

  void Split(int64_t count, double cost, absl::FunctionRef<void(int64_t, int64_t)> range);

  const int threads_;
  const std::function<void(int)> on_start_;
  // Owned. Null until the first loop.
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace rillet
