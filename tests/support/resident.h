#pragma once

#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "absl/base/config.h"

namespace rillet {

// A sanitizer holds on to freed memory, and has pages of its own.
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

inline int64_t ResidentBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize();
}

}  // namespace rillet
