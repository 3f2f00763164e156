#pragma once

#include <atomic>

namespace rillet {

// A lock for sections of a few dozen instructions. Unlocking is a plain store and wakes nobody, so
// it costs half of what std::mutex does. Waiters poll ever more rarely and then sleep, which lets
// the holder work in bursts with its data in cache, and frees the core if the holder has lost its.
class SpinLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      Wait();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void Wait();

  std::atomic<bool> held_ = false;
};

}  // namespace rillet
