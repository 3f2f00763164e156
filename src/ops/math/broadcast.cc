#include "ops/math/broadcast.h"

#include <algorithm>

namespace rillet {

Broadcast::Broadcast(const Shape& result, std::span<const Shape> operands) {
  // For each merged axis, a bit for every operand that spans it.
  std::array<unsigned, kMaxRank> spans = {};
  for (int axis = 0; axis < result.rank(); ++axis) {
    if (result[axis] == 1) continue;
    unsigned bits = 0;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      const int own = axis - (result.rank() - operands[operand].rank());
      if (own >= 0 && operands[operand][own] != 1) bits |= 1U << operand;
    }
    if (dims_.rank() > 0 && spans[dims_.rank() - 1] == bits) {
      dims_[dims_.rank() - 1] *= result[axis];
    } else {
      spans[dims_.rank()] = bits;
      dims_.push_back(result[axis]);
    }
  }
  if (dims_.rank() == 0) {
    spans[0] = ~0U;
    dims_.push_back(1);
  }
  for (size_t operand = 0; operand < operands.size(); ++operand) {
    int64_t stride = 1;
    for (int axis = dims_.rank() - 1; axis >= 0; --axis) {
      if ((spans[axis] >> operand & 1U) == 0) continue;
      strides_[axis][operand] = stride;
      stride *= dims_[axis];
    }
  }
}

Broadcast Broadcast::WithoutLastAxis() const {
  Broadcast rows = *this;
  rows.dims_.Erase(dims_.rank() - 1);
  return rows;
}

void Broadcast::ForEachRun(int64_t begin, int64_t end, int64_t limit, Visitor visit) const {
  const int last = dims_.rank() - 1;
  std::array<int64_t, kMaxRank> index = {};
  Offsets offsets = {};
  const auto step = [&](int axis, int64_t by) {
    index[axis] += by;
    for (int operand = 0; operand < kMaxOperands; ++operand) {
      offsets[operand] += by * strides_[axis][operand];
    }
  };
  for (int64_t axis = last, rest = begin; rest > 0; rest /= dims_[axis--]) {
    step(axis, rest % dims_[axis]);
  }
  for (int64_t position = begin; position < end;) {
    const int64_t count = std::min({end - position, dims_[last] - index[last], limit});
    visit(offsets, position, count);
    position += count;
    step(last, count);
    for (int axis = last; axis > 0 && index[axis] == dims_[axis]; --axis) {
      step(axis, -dims_[axis]);
      step(axis - 1, 1);
    }
  }
}

}  // namespace rillet
