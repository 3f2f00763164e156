#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rillet {

// A new empty folder, removed with all that it holds.
class TempFolder {
 public:
  TempFolder();
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::string& path() const { return path_; }
  // Makes the folders on the way, and returns the file's full path.
  std::string Write(const std::string& name, std::string_view content) const;

 private:
  std::string path_;
};

// Changes the process's working folder while it lives.
class WorkingFolder {
 public:
  explicit WorkingFolder(const std::string& path);
  ~WorkingFolder();
  WorkingFolder(const WorkingFolder&) = delete;
  WorkingFolder& operator=(const WorkingFolder&) = delete;

 private:
  std::string previous_;
};

// The names in a folder, sorted; none if there is no such folder.
std::vector<std::string> NamesIn(const std::string& folder);

}  // namespace rillet
