// When Python exits, it ends each other thread that next asks for the GIL by unwinding its stack,
// which aborts inside C++; and the process then destroys what a run still uses. So an exit first
// cancels the work of other threads, and waits for them to leave native code.
#pragma once

#include <atomic>

namespace rillet::python {

// Call it once, on import.
void WatchForExit();

// Marks this thread, which holds the GIL, as inside native code that may let go of it. Once another
// thread is exiting, making one never returns: Python would not let this one go on either.
class NativeCall {
 public:
  NativeCall();
  ~NativeCall();
  NativeCall(const NativeCall&) = delete;
  NativeCall& operator=(const NativeCall&) = delete;
};

// Lets go of the GIL, inside a NativeCall. Once another thread is exiting, it never takes it back.
class ReleasedGil {
 public:
  ReleasedGil();
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

 private:
  void* thread_state_;
};

// Raised when another thread exits. Null on the thread that does.
const std::atomic<bool>* ExitFlag();

}  // namespace rillet::python
