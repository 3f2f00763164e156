// Regular files. Errors name the file, and carry the code that fits the system's reason.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rillet {

// Files are read, never mapped, so that one that shrinks is an error and not a signal.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  // Whether the path still leads to what was opened, as it was then.
  bool unchanged() const;

  // All three fail with DATA_LOSS if the file ends too soon.
  void RequireRange(uint64_t offset, uint64_t count) const;
  void Read(uint64_t offset, uint64_t count, void* to) const;
  std::string Read(uint64_t offset, uint64_t count) const;

  // Fails if this is the pointer that Git LFS leaves in place of a file.
  void RejectLfsPointer() const;

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
  std::string stamp_;
};

// Appears at its path, whole, on Commit(), or never. Missing folders are made.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Append(std::string_view bytes);
  uint64_t size() const { return size_; }
  // Flushes the file, and returns where it waits. For callers that put it in place themselves.
  const std::string& Flush();
  void Commit();

 private:
  std::string path_;
  std::string temporary_;
  int descriptor_;
  uint64_t size_ = 0;
};

// Makes other threads and processes wait for their own lock on the folder, where the file system
// allows that. A missing folder is made.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

std::string ReadFile(const std::string& path);
// Atomic, as OutputFile is.
void WriteFile(const std::string& path, std::string_view bytes);

bool IsFile(const std::string& path);
bool IsFolder(const std::string& path);
// The names in a folder, sorted. None if it cannot be read.
std::vector<std::string> ListFolder(const std::string& folder);
// "a/b/c" is "c" in "a/b", and "c" is in ".".
std::string FolderOf(const std::string& path);
std::string BaseName(const std::string& path);

// Makes `to` a file with the contents of `from`, in one step. `from` stays.
void PublishFile(const std::string& from, const std::string& to);

}  // namespace rillet
