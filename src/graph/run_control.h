#pragma once

#include <atomic>
#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/file_path.h"
#include "rillet/tensor.h"

namespace rillet {

struct StepProfile;

// What a file op does with a path. The last two are for the files of a checkpoint.
enum class Access { kRead, kWrite, kRestore, kSave };

// Where a model's file ops may go, besides paths that the caller supplies to a run.
struct FilePolicy {
  // The same folders, absolute and without links, so that they stay put if the working folder or a
  // link changes. Only such folders permit anything; a session resolves its own.
  FilePolicy Resolved() const;

  std::vector<std::string> readable_folders;
  std::vector<std::string> writable_folders;
  // The prefix of a checkpoint that the caller named, which may be restored.
  std::string checkpoint;
};

// The paths that the caller supplies to a request.
class SuppliedPaths {
 public:
  virtual ~SuppliedPaths() = default;

  // Whether `covers` accepts one that is supplied for `access`.
  virtual bool Any(std::span<const Tensor> feeds, Access access,
                   absl::FunctionRef<bool(const std::string&)> covers) = 0;
};

// What limits one run.
class RunControl {
 public:
  // Throws CANCELLED or DEADLINE_EXCEEDED when the run should stop. Long kernels call it often.
  void CheckInterrupt() const {
    if ((cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) ||
        deadline != Clock::time_point::max())
      Poll();
  }
  bool interruptible() const {
    return cancelled != nullptr || deadline != Clock::time_point::max();
  }

  // What to open for a path that the model chose. Throws PERMISSION_DENIED unless the policy or a
  // supplied path covers it; docs/safety.md has the rules.
  FilePath Permit(const std::string& path, Access access) const;

  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline = Clock::time_point::max();
  const std::atomic<bool>* cancelled = nullptr;
  const FilePolicy* files = nullptr;
  SuppliedPaths* supplied = nullptr;
  std::span<const Tensor> feeds;
  // If set, steps are timed and recorded there.
  StepProfile* profile = nullptr;

 private:
  void Poll() const;
};

}  // namespace rillet
