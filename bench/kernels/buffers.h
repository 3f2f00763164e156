// Operands for the benchmarks.
#pragma once

#include <hwy/aligned_allocator.h>
#include <sys/mman.h>

#include <algorithm>
#include <random>

#include "base/shape_rules.h"
#include "bench/kernels/peaks.h"
#include "cpu/contraction.h"

namespace rillet::cpu {

using Buffer = hwy::AlignedFreeUniquePtr<float[]>;

// Several times the last-level cache.
inline constexpr size_t kUncachedFloats = 48 << 20;

// In huge pages where it is large, as the runtime's own memory is.
inline Buffer Allocated(size_t count) {
  Buffer buffer = hwy::AllocateAligned<float>(count + 1);
  const uintptr_t page = reinterpret_cast<uintptr_t>(buffer.get()) & ~uintptr_t{4095};
  madvise(reinterpret_cast<void*>(page), count * sizeof(float), MADV_HUGEPAGE);
  return buffer;
}

inline Buffer Filled(size_t count) {
  Buffer buffer = Allocated(count);
  std::minstd_rand random(count);
  for (size_t i = 0; i < count; ++i) buffer[i] = static_cast<float>(random()) * 0x1p-31F - 0.5F;
  return buffer;
}

inline void EvictCaches() {
  static const Buffer other = Filled(kUncachedFloats);
  ReadMemory(other.get(), kUncachedFloats);
}

// Copies of packed weights, so that each call can read one that is not in cache, as in a model.
class Weights {
 public:
  Weights(ThreadPool& pool, const Contraction& contraction, const float* plain, size_t floats,
          int copies)
      : floats_(RoundUp(
            contraction.packing() ? contraction.packing()->bytes() / sizeof(float) : floats, 16)),
        copies_(copies),
        buffer_(Allocated(floats_ * copies)) {
    if (contraction.packing()) {
      contraction.packing()->Pack(pool, plain, buffer_.get());
    } else {
      std::copy_n(plain, floats, buffer_.get());
    }
    for (int copy = 1; copy < copies; ++copy)
      std::copy_n(buffer_.get(), floats_, &buffer_[copy * floats_]);
  }

  const float* Next() { return &buffer_[calls_++ % copies_ * floats_]; }

 private:
  size_t floats_, copies_, calls_ = 0;
  Buffer buffer_;
};

}  // namespace rillet::cpu
