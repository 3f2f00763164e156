// What convolutions and matrix products have in common.
#pragma once

#include <cstddef>
#include <string>

#include "base/thread_pool.h"

namespace rillet::cpu {

// Sums of products of an input and weights, for fixed shapes. Many threads may run one at once.
// Scratch memory is 64-byte aligned.
class Contraction {
 public:
  struct Operands {
    const void* input = nullptr;
    // As Pack() wrote them, if packed_bytes() is not zero.
    const void* weights = nullptr;
    void* output = nullptr;
    // Read only if the epilogue asks for them.
    const float* bias = nullptr;
    const float* residual = nullptr;
  };

  virtual ~Contraction() = default;

  // The method chosen, such as "brg_conv_fwd:avx512_core".
  virtual std::string implementation() const = 0;
  // Enough for Pack() and for Run().
  virtual size_t scratch_bytes() const { return 0; }
  virtual void Run(ThreadPool& pool, const Operands& operands, void* scratch) const = 0;

  virtual size_t packed_bytes() const { return 0; }
  // Contractions that return the same text pack the same weights to the same bytes.
  virtual std::string packed_layout() const { return {}; }
  virtual void Pack(ThreadPool& /*pool*/, const void* /*weights*/, void* /*packed*/,
                    void* /*scratch*/) const {}
};

}  // namespace rillet::cpu
