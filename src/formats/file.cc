#include "formats/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace rillet {
namespace {

Code CodeOf(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR:
      return Code::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case EMFILE:
    case ENFILE:
      return Code::kResourceExhausted;
    default:
      return Code::kFailedPrecondition;
  }
}

[[noreturn]] void FailFromErrno(const char* action, const std::string& path) {
  const int error = errno;
  Fail(CodeOf(error), "cannot ", action, " '", path, "': ", std::generic_category().message(error));
}

const char* SystemPath(const std::string& path) {
  Require(path.find('\0') == std::string::npos, "a path cannot hold a NUL byte");
  return path.c_str();
}

std::string StampOf(const struct stat& info) {
  return absl::StrCat(info.st_ino, " ", info.st_size, " ", info.st_ctim.tv_sec, " ",
                      info.st_ctim.tv_nsec);
}

// Beside `path`, and used by no other thread or process.
std::string TemporaryName(const std::string& path) {
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) FailFromErrno("write", path);
  return absl::StrCat(path, ".tmp", absl::Hex(random));
}

void MakeFolders(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos && !IsFolder(folder);) {
    end = folder.find('/', end + 1);
    const std::string part = folder.substr(0, end);
    if (IsFolder(part)) continue;
    // Access was checked on where the path leads now, and the new folder could change that.
    if (end != std::string::npos && (folder + "/").find("/../", end) != std::string::npos) {
      Fail(Code::kNotFound, "'", folder, "' goes back out of '", part, "', which does not exist");
    }
    if (mkdir(SystemPath(part), 0777) != 0 && errno != EEXIST) {
      FailFromErrno("make the folder", part);
    }
  }
}

// The folder is flushed too, so that renames reach the disk in the order they were made.
void Rename(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), SystemPath(to)) != 0) FailFromErrno("write", to);
  if (const int folder = open(FolderOf(to).c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)),
      descriptor_(open(SystemPath(path_), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) FailFromErrno("read", path_);
  try {
    struct stat info = {};
    if (fstat(descriptor_, &info) != 0) FailFromErrno("read", path_);
    if (!S_ISREG(info.st_mode)) {
      Fail(Code::kFailedPrecondition, "cannot read '", path_, "': it is ",
           S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    }
    size_ = info.st_size;
    stamp_ = StampOf(info);
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

InputFile::~InputFile() { close(descriptor_); }

bool InputFile::unchanged() const {
  struct stat info = {};
  return stat(path_.c_str(), &info) == 0 && StampOf(info) == stamp_;
}

void InputFile::RequireRange(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > size_ - offset) {
    Fail(Code::kDataLoss, "'", path_, "' is truncated: it has ", size_, " bytes, but ", count,
         " are needed from offset ", offset);
  }
}

void InputFile::Read(uint64_t offset, uint64_t count, void* to) const {
  RequireRange(offset, count);
  for (uint64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(to) + done, count - done, offset + done);
    if (got == 0) Fail(Code::kDataLoss, "'", path_, "' was truncated while it was being read");
    if (got < 0 && errno != EINTR) FailFromErrno("read", path_);
    if (got > 0) done += got;
  }
}

std::string InputFile::Read(uint64_t offset, uint64_t count) const {
  RequireRange(offset, count);
  std::string bytes(count, '\0');
  Read(offset, count, bytes.data());
  return bytes;
}

void InputFile::RejectLfsPointer() const {
  constexpr std::string_view kStart = "version https://git-lfs.";
  constexpr uint64_t kMaxPointerBytes = 1024;
  if (size_ <= kMaxPointerBytes && Read(0, size_).starts_with(kStart)) {
    Fail(Code::kDataLoss, "'", path_,
         "' is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository");
  }
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), temporary_(TemporaryName(path_)) {
  if (IsFolder(path_))
    Fail(Code::kFailedPrecondition, "cannot write '", path_, "': it is a folder");
  MakeFolders(FolderOf(path_));
  descriptor_ = open(SystemPath(temporary_), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) FailFromErrno("write", path_);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
}

void OutputFile::Append(std::string_view bytes) {
  size_ += bytes.size();
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) FailFromErrno("write", path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

const std::string& OutputFile::Flush() {
  if (fsync(descriptor_) != 0) FailFromErrno("write", path_);
  return temporary_;
}

void OutputFile::Commit() { Rename(Flush(), path_); }

FolderLock::FolderLock(const std::string& folder) {
  MakeFolders(folder);
  descriptor_ = open(SystemPath(folder), O_RDONLY | O_CLOEXEC);
  while (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() {
  if (descriptor_ < 0) return;
  // A forked child shares the lock, so closing alone would not release it.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

std::string ReadFile(const std::string& path) {
  const InputFile file(path);
  return file.Read(0, file.size());
}

void WriteFile(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.Append(bytes);
  file.Commit();
}

bool IsFile(const std::string& path) {
  struct stat info = {};
  return stat(SystemPath(path), &info) == 0 && !S_ISDIR(info.st_mode);
}

bool IsFolder(const std::string& path) {
  struct stat info = {};
  return stat(SystemPath(path), &info) == 0 && S_ISDIR(info.st_mode);
}

std::vector<std::string> ListFolder(const std::string& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(opendir(SystemPath(folder)), closedir);
  while (const dirent* entry = entries ? readdir(entries.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

void PublishFile(const std::string& from, const std::string& to) {
  MakeFolders(FolderOf(to));
  const std::string temporary = TemporaryName(to);
  if (linkat(AT_FDCWD, SystemPath(from), AT_FDCWD, SystemPath(temporary), AT_SYMLINK_FOLLOW) == 0) {
    // The link is left if the rename fails, or if both names already lead to one file.
    const std::unique_ptr<const char, int (*)(const char*)> link(temporary.c_str(), unlink);
    Rename(temporary, to);
    return;
  }
  // Some file systems have no links.
  constexpr uint64_t kChunk = 1 << 20;
  const InputFile source(from);
  OutputFile copy(to);
  for (uint64_t at = 0; at < source.size(); at += kChunk) {
    copy.Append(source.Read(at, std::min(kChunk, source.size() - at)));
  }
  copy.Commit();
}

}  // namespace rillet
