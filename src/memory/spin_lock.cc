#include "memory/spin_lock.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace rillet {
namespace {

using std::chrono::nanoseconds;
using std::chrono::steady_clock;

constexpr nanoseconds kFirstWait(500);
constexpr nanoseconds kLongestSpin(8'000);
constexpr nanoseconds kLongestSleep(1'000'000);

}  // namespace

void SpinLock::Wait() {
  for (nanoseconds wait = kFirstWait;; wait = std::min(2 * wait, kLongestSleep)) {
    if (wait <= kLongestSpin) {
      const auto until = steady_clock::now() + wait;
      while (steady_clock::now() < until) {
      }
    } else {
      std::this_thread::sleep_for(wait);
    }
    if (!held_.load(std::memory_order_relaxed) &&
        !held_.exchange(true, std::memory_order_acquire)) {
      return;
    }
  }
}

}  // namespace rillet
