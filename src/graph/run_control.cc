#include "graph/run_control.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/strip.h"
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

// Empty for "/", "." and "..", which say where to go but name nothing.
std::string_view LastName(std::string_view path) {
  path = path.substr(0, path.find_last_not_of('/') + 1);
  path.remove_prefix(path.rfind('/') + 1);
  return path == "." || path == ".." ? std::string_view() : path;
}

// Leaves the last name as it is: writing replaces a link, and not the file that it leads to.
std::string ResolveFolderOf(const std::string& path) {
  const std::string_view name = LastName(path);
  if (name.empty() || name.find('\0') != std::string::npos) return {};
  const std::string folder = Resolve(path.substr(0, name.data() - path.data()) + ".");
  return folder.empty() ? "" : absl::StrCat(folder, folder == "/" ? "" : "/", name);
}

bool IsUnder(std::string_view path, std::string_view folder) {
  return !folder.empty() && absl::ConsumePrefix(&path, folder) &&
         (folder == "/" || path.starts_with('/'));
}

// Takes `lead` and then one or more of `characters` off the front of `text`, if they are there.
bool Consume(std::string_view& text, std::string_view lead, std::string_view characters) {
  if (!text.starts_with(lead)) return false;
  const size_t end = std::min(text.find_first_not_of(characters, lead.size()), text.size());
  if (end > lead.size()) text.remove_prefix(end);
  return end > lead.size();
}

// Whether savers add `suffix` to a prefix, to name a file of its checkpoint.
bool IsCheckpointSuffix(std::string_view suffix) {
  constexpr std::string_view kDigits = "0123456789?";
  for (const std::string_view lead : {"-", ".data-"}) {
    if (Consume(suffix, lead, kDigits) && !Consume(suffix, "-of-", kDigits)) return false;
  }
  return suffix.empty() || suffix == ".index";
}

// Whether the caller, by supplying `supplied`, lets the model have this access to `path`.
bool Covers(const std::string& supplied, const FilePath& path, Access access) {
  if (LastName(supplied).empty()) return false;
  std::string_view rest = path.spelled;
  if (!absl::ConsumePrefix(&rest, supplied)) {
    // A V1 checkpoint may be named by a pattern.
    const char* name = path.spelled.c_str() + (rest.starts_with("./") ? 2 : 0);
    const char* pattern = supplied.c_str() + (supplied.starts_with("./") ? 2 : 0);
    return access == Access::kRestore && supplied.find('\0') == std::string::npos &&
           fnmatch(pattern, name, FNM_PATHNAME | FNM_PERIOD) == 0;
  }
  const bool checkpoint = access == Access::kRestore || access == Access::kSave;
  if (rest.empty() || (checkpoint && IsCheckpointSuffix(rest))) return true;
  if (access == Access::kSave && absl::ConsumePrefix(&rest, "_temp")) {
    // A sharded save puts its parts in PREFIX_temp or PREFIX_temp_UUID.
    Consume(rest, "_", "0123456789abcdef");
    const std::string parts = path.spelled.substr(0, path.spelled.size() - rest.size());
    return rest.empty() || IsUnder(path.checked, ResolveFolderOf(parts));
  }
  return IsUnder(path.checked, Resolve(supplied));
}

}  // namespace

FilePolicy FilePolicy::Resolved() const {
  FilePolicy resolved = *this;
  for (auto* folders : {&resolved.readable_folders, &resolved.writable_folders}) {
    for (std::string& folder : *folders) folder = Resolve(folder);
  }
  return resolved;
}

void RunControl::Poll() const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    Fail(Code::kCancelled, "the run was cancelled");
  }
  if (deadline != Clock::time_point::max() && Clock::now() >= deadline) {
    Fail(Code::kDeadlineExceeded, "the run passed its deadline");
  }
}

FilePath RunControl::Permit(const std::string& path, Access access) const {
  const bool writes = access == Access::kWrite || access == Access::kSave;
  FilePath file(path, writes ? ResolveFolderOf(path) : Resolve(path));
  const auto holds = [&](const std::string& folder) {
    return IsUnder(file.checked, folder) || (!writes && file.checked == folder);
  };
  const auto covers = [&](const std::string& given) { return Covers(given, file, access); };
  const auto in_policy = [&] {
    return std::ranges::any_of(files->writable_folders, holds) ||
           (!writes && std::ranges::any_of(files->readable_folders, holds)) ||
           (access == Access::kRestore && covers(files->checkpoint));
  };
  if (!file.checked.empty() && ((files != nullptr && in_policy()) ||
                                (supplied != nullptr && supplied->Any(feeds, access, covers)))) {
    return file;
  }
  Fail(Code::kPermissionDenied, "the model may not ", writes ? "write" : "read", " '", path, "'",
       file.checked.empty() || file.checked == path ? "" : " ('" + file.checked + "')",
       ": allow its folder when loading the model (", writes ? "writable" : "readable",
       "_folders in C++ and Python, --allow-", writes ? "write" : "read",
       " for the command, RilletAllowFolder in C), or feed the path to an input that serves only "
       "as a path");
}

}  // namespace rillet
