// Strided copies between tensors of any dtype.
#pragma once

#include <memory>

#include "cpu/strided_copy.h"
#include "graph/kernel.h"

namespace rillet {

// Where a box's elements lie in a tensor: the number of the first, and each axis's step.
struct Layout {
  Shape strides;
  int64_t first = 0;
};

// Row-major.
inline Layout Dense(const Shape& shape) { return {Strides(shape)}; }
// One element for the whole box.
inline Layout Repeated(int rank) { return {Shape::Filled(rank, 0)}; }

// A cpu::StridedCopy that handles strings and handles too. The caller checks that both layouts stay
// inside their tensors.
class BoxCopy {
 public:
  BoxCopy(DType dtype, const Shape& dims, const Layout& from, const Layout& to);

  void Run(const Tensor& from, Tensor& to, ThreadPool& pool) const {
    if (managed_) [[unlikely]] {
      RunManaged(from, to);
    } else {
      plain_.Run(from.data() + from_offset_, to.data() + to_offset_, pool);
    }
  }

 private:
  struct Geometry {
    Shape dims;
    Layout from;
    Layout to;
  };

  void RunManaged(const Tensor& from, Tensor& to) const;

  cpu::StridedCopy plain_;
  int64_t from_offset_ = 0;
  int64_t to_offset_ = 0;
  std::shared_ptr<const Geometry> managed_;
};

// Whether the box is one run of consecutive elements, in order.
bool IsContiguous(const Shape& dims, const Shape& strides);

// The whole of Prepare for an op whose output 0, of shape `shape`, holds a box of input `input` in
// row-major order: a view if it can be, else a copy. `dims` and `from` are not used when only
// shapes are wanted.
Kernel PrepareBox(PrepareContext& c, const Shape& shape, const Shape& dims, const Layout& from,
                  int input = 0);

// Like PrepareBox, for input 0 seen as shape `dims` with its axes in the order `order`.
Kernel PreparePermuted(PrepareContext& c, const Shape& shape, const Shape& dims,
                       const Shape& order);

}  // namespace rillet
