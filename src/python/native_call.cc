#include "python/native_call.h"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace nb = nanobind;

namespace rillet::python {
namespace {

std::atomic<int> calls_under_way;
thread_local int own_calls = 0;
bool exit_handlers_ran = false;
std::atomic<bool> exiting;
thread_local bool is_exiting_thread = false;

bool MustStop() { return exiting && !is_exiting_thread; }

// Without the GIL.
[[noreturn]] void StopForEver() {
  calls_under_way -= own_calls;
  while (true) pause();
}

void StopOtherThreads(void*) noexcept {
  // A worker of `multiprocessing` drops the handlers as it starts, and does not run them.
  if (!exit_handlers_ran) return;
  is_exiting_thread = true;
  exiting = true;
  const ReleasedGil released;
  while (calls_under_way > own_calls) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

void WatchForExit() {
  // Other exit handlers may still need other threads. A handler's arguments are dropped after all
  // have run, and just before Python starts to end threads.
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle) { exit_handlers_ran = true; }),
      nb::capsule(&exiting, StopOtherThreads));
  pthread_atfork(nullptr, nullptr, [] { calls_under_way = own_calls; });
}

NativeCall::NativeCall() {
  if (MustStop()) {
    PyEval_SaveThread();
    StopForEver();
  }
  ++own_calls;
  ++calls_under_way;
}

NativeCall::~NativeCall() {
  --own_calls;
  --calls_under_way;
}

ReleasedGil::ReleasedGil() : thread_state_(PyEval_SaveThread()) {}

ReleasedGil::~ReleasedGil() {
  if (MustStop()) StopForEver();
  PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state_));
}

const std::atomic<bool>* ExitFlag() { return is_exiting_thread ? nullptr : &exiting; }

}  // namespace rillet::python
