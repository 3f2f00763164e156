// Scratch memory for kernels that work on a tensor in another layout than its own.
#pragma once

#include <optional>

#include "cpu/copy/strided_copy.h"
#include "graph/kernel.h"

namespace rillet {

// Divides a kernel's scratch memory.
class ScratchPlan {
 public:
  explicit ScratchPlan(PrepareContext& context) : context_(context) {}

  // The offset of a new part, which is 64-byte aligned.
  size_t Add(size_t bytes);
  size_t Add(DType dtype, const Shape& shape);

 private:
  PrepareContext& context_;
  size_t used_ = 0;
};

template <class T>
T* ScratchAt(const RunContext& r, size_t offset) {
  return reinterpret_cast<T*>(r.scratch() + offset);
}

// A dense stand-in for a tensor. A default one is the tensor itself, and copies nothing.
class Staged {
 public:
  Staged() = default;
  // `strides` says where the axes `dims` of the stand-in lie in the tensor.
  static Staged Input(ScratchPlan& scratch, DType dtype, const Shape& dims, const Shape& strides);
  static Staged Output(ScratchPlan& scratch, DType dtype, const Shape& dims, const Shape& strides);

  bool copies() const { return copy_.has_value(); }

  const void* Read(const RunContext& r, const void* input) const;
  // Fill Target(), and then call Write().
  void* Target(const RunContext& r, void* output) const {
    return copy_ ? r.scratch() + offset_ : output;
  }
  void Write(const RunContext& r, void* output) const {
    if (copy_) copy_->Run(r.scratch() + offset_, output, r.pool());
  }

 private:
  std::optional<cpu::StridedCopy> copy_;
  size_t offset_ = 0;
};

}  // namespace rillet
