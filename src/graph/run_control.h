#pragma once

#include <atomic>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "rillet/tensor.h"

namespace rillet {

struct StepProfile;

// Where a model's file ops may go, besides paths that the caller feeds.
struct FilePolicy {
  std::vector<std::string> readable_folders;
  std::vector<std::string> writable_folders;
};

// What limits one run.
class RunControl {
 public:
  enum class Access { kRead, kWrite };

  // Throws CANCELLED or DEADLINE_EXCEEDED when the run should stop. Long kernels call it often.
  void CheckInterrupt() const {
    if (interruptible()) Poll();
  }
  bool interruptible() const {
    return cancelled != nullptr || deadline != Clock::time_point::max();
  }

  // Throws PERMISSION_DENIED unless the policy or a fed path covers `path`, with links and ".."
  // resolved. A fed path covers itself, what lies under it, and names that extend it, as the files
  // of a checkpoint extend its prefix. Call it before opening any file.
  void RequireAccess(const std::string& path, Access access) const;

  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline = Clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;
  const FilePolicy* files = nullptr;
  std::span<const Tensor> feeds;
  // If set, steps are timed and recorded there.
  StepProfile* profile = nullptr;

 private:
  void Poll() const;
};

}  // namespace rillet
