#pragma once

#include <cstdint>

namespace rillet::cpu {

// The bytes of one core's data caches, from which kernels size their blocks.
struct Caches {
  static const Caches& OfThisProcessor();

  int64_t first, second;
  // Whether one core reads memory slowly for its arithmetic, as in Intel's servers.
  bool slow_memory;
};

}  // namespace rillet::cpu
