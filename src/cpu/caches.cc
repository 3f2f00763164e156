#include "cpu/caches.h"

#include <unistd.h>

#include <algorithm>

namespace rillet::cpu {
namespace {

bool IsIntel() {
#ifdef __x86_64__
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

}  // namespace

const Caches& Caches::OfThisProcessor() {
  // Some virtual machines report nothing, or a shared cache as if it were one core's.
  static const Caches caches = {
      std::clamp<int64_t>(sysconf(_SC_LEVEL1_DCACHE_SIZE), 32 << 10, 64 << 10),
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20), IsIntel()};
  return caches;
}

}  // namespace rillet::cpu
