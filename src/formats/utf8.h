#pragma once

#include <cstdint>
#include <string>

namespace rillet {

// Whether UTF-8 can hold it: in range, and not half of a surrogate pair.
constexpr bool IsCodePoint(int64_t point) {
  return point >= 0 && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
}

inline void AppendUtf8(std::string& text, uint32_t point) {
  constexpr uint8_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  const int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  text.push_back(static_cast<char>(kLeads[more] | point >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) {
    text.push_back(static_cast<char>(0x80 | (point >> (6 * i) & 0x3F)));
  }
}

}  // namespace rillet
