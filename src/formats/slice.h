// Parts of tensors, as checkpoints of partitioned variables describe them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rillet/tensor.h"

namespace rillet {

// A box within a tensor.
struct Slice {
  // The length that stands for all of an axis.
  static constexpr int64_t kWholeAxis = -1;

  static Slice Whole(int rank) { return {Shape::Filled(rank, 0), Shape::Filled(rank, kWholeAxis)}; }
  // The same box with its lengths spelled out. It is an error if it does not fit in `whole`.
  Slice Within(const Shape& whole) const;

  bool operator==(const Slice&) const = default;

  Shape start;
  Shape length;
};

struct SliceSpec {
  Shape whole;
  Slice slice;
};

// "4 5 0,2:-" is the first two rows of a 4 by 5 tensor. Empty text gives nothing.
std::optional<SliceSpec> ParseSliceSpec(std::string_view text);

// These two take slices whose lengths are spelled out.
Slice Intersect(const Slice& a, const Slice& b);
// Copies the elements that both boxes hold.
void CopyOverlap(const Tensor& from, const Slice& from_box, Tensor& to, const Slice& to_box);

// The key under which a checkpoint keeps one slice of a tensor.
std::string SliceKey(std::string_view name, const Slice& slice);

}  // namespace rillet
