#pragma once

#include "rillet/memory/allocator.h"

namespace rillet {

// While it lives, tensors that this thread makes without naming an allocator use this one, and so
// do those of the workers that serve its parallel loops. That puts a model's weights, and all that
// kernels make, under its device's limit and on its NUMA node.
class ScopedDefaultAllocator {
 public:
  explicit ScopedDefaultAllocator(Allocator& allocator);
  ScopedDefaultAllocator(const ScopedDefaultAllocator&) = delete;
  ScopedDefaultAllocator& operator=(const ScopedDefaultAllocator&) = delete;
  ~ScopedDefaultAllocator();

 private:
  Allocator* outer_;
};

// That of the innermost such scope, or else the process's.
Allocator& DefaultAllocator();

}  // namespace rillet
