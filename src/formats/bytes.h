// The integers of binary files: little-endian, and varints.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace rillet {

static_assert(std::endian::native == std::endian::little);

// Takes values off the front of some bytes. Running out is DATA_LOSS.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) {
      Fail(Code::kDataLoss, "truncated: ", count, " more bytes are needed, but ", rest_.size(),
           " are left");
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  T Fixed() {
    T value;
    Take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = Fixed<uint8_t>();
      value |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) return value;
    }
    Fail(Code::kDataLoss, "a number is longer than 64 bits");
  }

 private:
  std::string_view rest_;
};

template <class T>
void AppendFixed(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void AppendVarint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  bytes.push_back(static_cast<char>(value));
}

}  // namespace rillet
