// The one iterator behind every broadcasting op.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "rillet/shape.h"

namespace rillet {

inline constexpr int kMaxOperands = 3;

// Walks a result in runs, along which each operand is either contiguous or one repeated element.
// Neighbouring axes that broadcast alike are merged, which makes the runs as long as they can be.
class Broadcast {
 public:
  using Offsets = std::array<int64_t, kMaxOperands>;
  // `offsets` are the operands' first elements, and `position` is the result's.
  using Visitor = absl::FunctionRef<void(const Offsets& offsets, int64_t position, int64_t count)>;

  // `result` must not be empty, and every operand must broadcast to it.
  Broadcast(const Shape& result, std::span<const Shape> operands);

  // At least one axis.
  const Shape& dims() const { return dims_; }
  // In elements; 0 where the operand repeats.
  int64_t stride(int operand, int axis) const { return strides_[axis][operand]; }
  bool Repeats(int operand) const { return stride(operand, dims_.rank() - 1) == 0; }

  // The same walk over whole runs: the last axis is left to the visitor.
  Broadcast WithoutLastAxis() const;

  // Covers positions [begin, end) with runs of at most `limit`.
  void ForEachRun(int64_t begin, int64_t end, int64_t limit, Visitor visit) const;

 private:
  Shape dims_;
  std::array<Offsets, kMaxRank> strides_ = {};
};

}  // namespace rillet
