#include "cli/npz.h"

#include <zip.h>

#include <array>
#include <memory>

#include "absl/strings/strip.h"
#include "base/error.h"
#include "formats/npy.h"

namespace rillet::cli {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

Archive Open(std::string_view bytes) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* archive = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &error);
  if (archive != nullptr) return {archive, zip_discard};
  zip_source_free(source);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  Fail(Code::kInvalidArgument, "not a .npz archive: ", reason);
}

// Grows with the bytes that really come, since the size that an archive claims may be wrong.
std::string ReadEntry(zip_t* archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, index, 0),
                                                               zip_fclose);
  if (file == nullptr) Fail(Code::kInvalidArgument, zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (const zip_int64_t size = zip_fread(file.get(), chunk.data(), chunk.size())) {
    if (size < 0) Fail(Code::kDataLoss, zip_file_strerror(file.get()));
    bytes.append(chunk.data(), size);
  }
  return bytes;
}

}  // namespace

std::vector<std::pair<std::string, Tensor>> ReadNpz(std::string_view bytes) {
  const Archive archive = Open(bytes);
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry = zip_get_name(archive.get(), index, 0);
    if (entry == nullptr) Fail(Code::kDataLoss, zip_strerror(archive.get()));
    const std::string_view name = absl::StripSuffix(entry, ".npy");
    try {
      arrays.emplace_back(name, ReadNpy(ReadEntry(archive.get(), index)));
    } catch (...) {
      RethrowWithContext(absl::StrCat("array '", name, "'"));
    }
  }
  Require(!arrays.empty(), "the archive holds no arrays");
  return arrays;
}

}  // namespace rillet::cli
