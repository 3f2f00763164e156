// Only the thread that calls fork() exists in the child, so a lock that another held would stay
// held for ever, over data half changed. A fork therefore waits until no other thread is at work in
// Rillet, or in a library that Rillet called.
#pragma once

#include <atomic>

namespace rillet {

// Marks this thread as at work. Guards nest. Making the outermost waits while a fork is under way.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

  // Lets a waiting fork go ahead, unless guards are nested. Loops call it, holding no lock.
  static void Pause() {
    if (forking_.load(std::memory_order_relaxed)) [[unlikely]] {
      StandAside();
    }
  }

  // For a thread that works only while a guarded one waits for it, and so must never be held up.
  static void ServeGuardedThreads();

 private:
  friend struct ForkHandlers;

  static void Enter();
  static void StandAside();

  static inline std::atomic<bool> forking_ = false;
};

// Grows in the child of every fork.
int ForkGeneration();

// Fails in a process whose fork gave up waiting, and so may have caught locks held or data half
// changed.
void RequireCleanFork();

}  // namespace rillet
