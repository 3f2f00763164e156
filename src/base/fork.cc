#include "base/fork.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/spin_lock.h"

namespace rillet {
namespace {

// Work may be waiting for the thread that forks, in a callback, so the fork cannot wait for ever.
constexpr std::chrono::seconds kLongestWait(10);
constexpr std::chrono::microseconds kPollInterval(50);

alignas(64) std::atomic<int> threads_at_work = 0;
thread_local int nesting = 0;
std::atomic<int> generation = 0;
std::mutex one_fork_at_a_time;
// The first is of the fork under way; the second lasts, in its child.
bool gave_up_waiting = false;
bool forked_mid_work = false;

int OwnShare() { return nesting > 0 ? 1 : 0; }

}  // namespace

struct ForkHandlers {
  static void Before() {
    one_fork_at_a_time.lock();
    ForkGuard::forking_ = true;
    const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
    while (threads_at_work > OwnShare() && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kPollInterval);
    }
    gave_up_waiting = std::chrono::steady_clock::now() >= deadline;
    SpinLock::LockAll(deadline);
  }

  static void InParent() {
    SpinLock::UnlockAll();
    ForkGuard::forking_ = false;
    one_fork_at_a_time.unlock();
  }

  static void InChild() {
    threads_at_work = OwnShare();
    forked_mid_work |= gave_up_waiting;
    ++generation;
    InParent();
  }
};

namespace {

[[maybe_unused]] const int kInstalled =
    pthread_atfork(ForkHandlers::Before, ForkHandlers::InParent, ForkHandlers::InChild);

}  // namespace

ForkGuard::ForkGuard() {
  if (nesting++ == 0) Enter();
}

ForkGuard::~ForkGuard() {
  if (--nesting == 0) threads_at_work.fetch_sub(1, std::memory_order_release);
}

void ForkGuard::Enter() {
  for (++threads_at_work; forking_; ++threads_at_work) {
    --threads_at_work;
    while (forking_) std::this_thread::sleep_for(kPollInterval);
  }
}

void ForkGuard::StandAside() {
  if (nesting != 1) return;
  --threads_at_work;
  Enter();
}

void ForkGuard::ServeGuardedThreads() { nesting = 2; }

int ForkGeneration() { return generation.load(std::memory_order_relaxed); }

void RequireCleanFork() {
  if (!forked_mid_work) return;
  Fail(Code::kFailedPrecondition,
       "this process was forked while another thread had been in a load "
       "or a run for over ",
       kLongestWait.count(),
       " seconds, so it cannot use Rillet: fork when "
       "that work has ended, or spawn a new process");
}

}  // namespace rillet
