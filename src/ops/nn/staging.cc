#include "ops/nn/staging.h"

#include "base/error.h"
#include "tensor/elements.h"

namespace rillet {

size_t ScratchPlan::Add(size_t bytes) {
  if (bytes > kMaxTensorBytes) {
    Fail(Code::kResourceExhausted, "needs ", bytes, " bytes of working memory, but the limit is ",
         kMaxTensorBytes);
  }
  const size_t offset = used_;
  used_ += RoundUp(bytes, 64);
  context_.ReserveScratch(used_);
  return offset;
}

size_t ScratchPlan::Add(DType dtype, const Shape& shape) {
  return Add(MultiplyDims(shape.elements(), static_cast<int64_t>(DTypeSize(dtype))));
}

Staged Staged::Input(ScratchPlan& scratch, DType dtype, const Shape& dims, const Shape& strides) {
  Staged staged;
  staged.offset_ = scratch.Add(dtype, dims);
  staged.copy_.emplace(DTypeSize(dtype), dims, strides, Strides(dims));
  return staged;
}

Staged Staged::Output(ScratchPlan& scratch, DType dtype, const Shape& dims, const Shape& strides) {
  Staged staged;
  staged.offset_ = scratch.Add(dtype, dims);
  staged.copy_.emplace(DTypeSize(dtype), dims, Strides(dims), strides);
  return staged;
}

const void* Staged::Read(const RunContext& r, const void* input) const {
  if (!copy_) return input;
  copy_->Run(input, r.scratch() + offset_, r.pool());
  return r.scratch() + offset_;
}

}  // namespace rillet
