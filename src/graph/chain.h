#pragma once

#include <cstdint>

namespace rillet {

// Float32 elementwise ops that all give one fixed `shape`, as one node. `ops` names them in order,
// and `operands` has two entries for each (equal, for a unary op): the number of an input, or the
// count of inputs plus the number of an earlier op. The last op gives the output. An input has that
// shape, or one element, or its trailing dimensions; the sizes of the last kind divide each other.
inline constexpr const char* kChainOp = "_RilletElementwise";

inline constexpr int kMaxChainOps = 64;
// The most elements of an input that is repeated along the leading dimensions.
inline constexpr int64_t kMaxChainPeriod = 2048;

}  // namespace rillet
