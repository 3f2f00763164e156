#pragma once

#include <cstdint>

#include "base/shape_rules.h"

namespace rillet {

// Float32 elementwise ops that all give one shape, as one node. `ops` names them in order, and
// `operands` has two entries for each (equal, for a unary op): the number of an input, or the count
// of inputs plus the number of an earlier op. The last op gives the output.
inline constexpr const char* kChainOp = "_RilletElementwise";

inline constexpr int kMaxChainOps = 64;

// Whether an input of a chain may have this shape, which broadcasts to the output's. It has all the
// elements, or is short and repeated along the leading axes.
inline bool FitsChain(Shape input, const Shape& output) {
  constexpr int64_t kMaxPeriod = 2048;
  while (input.rank() > 0 && input[0] == 1) input.Erase(0);
  const int lead = output.rank() - input.rank();
  if (lead < 0 || input != output.From(lead)) return false;
  return output.Product(0, lead) == 1 || (input.known() && input.elements() <= kMaxPeriod);
}

}  // namespace rillet
