// NumPy-style indexing, as the StridedSlice family spells it.
#pragma once

#include "ops/array/box_copy.h"

namespace rillet {

inline constexpr const char* kStridedSliceAttrs =
    "T: type; Index: type; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; "
    "new_axis_mask: int = 0; shrink_axis_mask: int = 0";

// The elements that an index expression picks.
struct Selection {
  // Writes `value`, broadcast, to these elements of `target`.
  void Assign(const Tensor& value, Tensor& target, ThreadPool& pool) const;

  Shape shape;
  Layout layout;
};

class SliceMasks {
 public:
  explicit SliceMasks(const PrepareContext& c);
  explicit SliceMasks(const Attrs& attrs);

  // Where `input` has unknown dimensions, so may the result, and its layout means nothing.
  Selection Select(const Shape& input, const Tensor& begin, const Tensor& end,
                   const Tensor& strides) const;

 private:
  int64_t begin_;
  int64_t end_;
  int64_t ellipsis_;
  int64_t new_axis_;
  int64_t shrink_;
};

}  // namespace rillet
