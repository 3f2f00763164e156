#include "formats/own_paths.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "formats/file.h"
#include "formats/table.h"

namespace rillet {
namespace {

namespace fs = std::filesystem;

// Empty if the path leads nowhere.
fs::path Target(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

// Model hubs keep a model as links into a folder of blobs. A folder above the model is no such
// cache: an archive can put a graph there, and would then open all that lies around it.
fs::path CacheOf(const GraphFile& file, const fs::path& folder) {
  const fs::path cache = Target(file.path).parent_path();
  return std::ranges::mismatch(cache, folder).in1 == cache.end() ? fs::path() : cache;
}

// A V1 checkpoint has no telling name, so it goes by its contents.
bool IsCheckpointFile(const std::string& path) {
  if (!IsFile(path)) return false;
  if (CheckpointPrefix(path) != path) return true;
  const auto table = Guard([&] { return IsTable(InputFile(path)); });
  return table.ok() && *table;
}

std::vector<std::string> CheckpointFiles(const std::string& prefix, const fs::path& folder,
                                         const fs::path& cache) {
  std::vector<std::string> paths;
  // Readers look for it first, whether or not it is there.
  if (!IsFile(prefix + ".index")) paths.push_back(prefix + ".index");
  for (const std::string& name : ListFolder(folder)) {
    if (CheckpointPrefix(folder / name) != prefix) continue;
    const fs::path target = Target(folder / name);
    const fs::path home = target.parent_path();
    if (home == folder ? IsCheckpointFile(target)
                       : !cache.empty() && home == cache && IsFile(target))
      paths.push_back(target);
  }
  return paths;
}

}  // namespace

std::vector<std::string> OwnPaths(const GraphFile& file, const ModelFiles& model) {
  const fs::path folder = model.folder;
  const fs::path cache = CacheOf(file, folder);
  if (model.kind != ModelFiles::Kind::kSavedModel) {
    if (model.checkpoint.empty() || model.checkpoint_named) return {};
    return CheckpointFiles(model.checkpoint, folder, cache);
  }
  std::vector<std::string> paths;
  if (!cache.empty()) paths.push_back(cache);
  if (file.folder_named) {
    paths.push_back(folder);
    return paths;
  }
  for (const char* name : {"variables", "assets"}) {
    if (Target(folder / name) == folder / name) paths.push_back(folder / name);
  }
  return paths;
}

}  // namespace rillet
