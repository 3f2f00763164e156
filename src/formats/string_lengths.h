// A V2 checkpoint stores strings as their lengths (varints), a checksum of those, and their bytes.
// The entry's checksum goes on from the first, over all that follows the lengths.
#pragma once

#include <crc32c/crc32c.h>

#include <cstdint>
#include <string_view>

namespace rillet {

inline uint32_t ExtendWithBytes(uint32_t crc, std::string_view bytes) {
  return crc32c::Extend(crc, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// A length is summed as 32 bits if it fits, and otherwise as 64.
inline uint32_t ExtendWithLength(uint32_t crc, uint64_t length) {
  return ExtendWithBytes(crc, {reinterpret_cast<const char*>(&length), length >> 32 ? 8U : 4U});
}

}  // namespace rillet
