#include "graph/run_control.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"

namespace rillet {
namespace {

namespace fs = std::filesystem;

// Empty if the path cannot be resolved, or ends in a link that leads nowhere.
std::string Resolve(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) return {};
  std::error_code error;
  // Twice, because the first leaves links that follow a ".." after a missing folder.
  const fs::path resolved =
      fs::weakly_canonical(fs::weakly_canonical(fs::absolute(path, error), error), error);
  if (error || fs::is_symlink(resolved, error)) return {};
  std::string text = resolved.string();
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

// Whether `path` is `base`, or continues it with one of `separators`.
bool Extends(const std::string& path, const std::string& base, std::string_view separators) {
  if (path.empty() || base.empty() || !path.starts_with(base)) return false;
  return path.size() == base.size() || base == "/" ||
         separators.find(path[base.size()]) != std::string_view::npos;
}

}  // namespace

void RunControl::Poll() const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    Fail(Code::kCancelled, "the run was cancelled");
  }
  if (deadline != Clock::time_point::max() && Clock::now() >= deadline) {
    Fail(Code::kDeadlineExceeded, "the run passed its deadline");
  }
}

void RunControl::RequireAccess(const std::string& path, Access access) const {
  const std::string resolved = Resolve(path);
  const auto inside = [&](const std::string& folder) {
    return Extends(resolved, Resolve(folder), "/");
  };
  if (files != nullptr) {
    if (std::ranges::any_of(files->writable_folders, inside)) return;
    if (access == Access::kRead && std::ranges::any_of(files->readable_folders, inside)) return;
  }
  // Resolving every fed path for each file of a batch would take quadratic time.
  const auto names_it = [&](const Tensor& feed) {
    return feed.dtype() == DType::kString &&
           std::ranges::count(feed.values<std::string>(), path) > 0;
  };
  if (!resolved.empty() && std::ranges::any_of(feeds, names_it)) return;
  for (const Tensor& feed : feeds) {
    if (feed.dtype() != DType::kString) continue;
    for (const std::string& fed : feed.values<std::string>()) {
      // Savers write PREFIX.index, PREFIX-00000-of-00002 and PREFIX_temp/part. A folder is no
      // prefix.
      const std::string base = Resolve(fed);
      std::error_code error;
      if (Extends(resolved, base, fs::is_directory(base, error) ? "/" : "/.-_")) return;
    }
  }
  Fail(Code::kPermissionDenied, "the model may not ", access == Access::kRead ? "read" : "write",
       " '", path, "': feed the path, or allow its folder when loading the model");
}

}  // namespace rillet
