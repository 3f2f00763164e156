// When idle memory goes back to the system. No thread watches the clock, so runs look as they end.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace rillet {

class Expiry {
 public:
  using Clock = std::chrono::steady_clock;

  // Faulting a block in again this seldom costs little beside the runs in between.
  static constexpr std::chrono::seconds kPatience{2};
  // Blocks up to this size never expire, so small models never read the clock.
  static constexpr int64_t kSmallBytes = 64 << 10;

  // Says that an idle block expires then.
  static void Note(Clock::time_point time) {
    Clock::time_point next = next_.load(std::memory_order_relaxed);
    while (time < next && !next_.compare_exchange_weak(next, time)) {
    }
  }

  // Whether a block may have expired. If so, the caller must look at all, and note those that stay.
  static bool TakeIfDue() {
    Clock::time_point next = next_.load(std::memory_order_relaxed);
    return next != kNever && Clock::now() >= next && next_.compare_exchange_strong(next, kNever);
  }

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  static inline constinit std::atomic<Clock::time_point> next_ = kNever;
};

}  // namespace rillet
