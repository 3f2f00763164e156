// The ops with which a plan leaves out the padding of a batch of sequences. A row is one position
// of one sequence: the first two axes of a tensor.
#pragma once

namespace rillet {

// The numbers of the rows that are needed, in order. `mask` is attention's, [batch, ..., length].
// A row may go if that is false for it but not for its whole sequence, or lies `gap` below the
// sequence's greatest. It stays all the same if its position is among `kept` (which count from the
// end if negative), or if one of `factors` is not zero there. All rows stay if one of `sources`
// holds a number that is not moderate.
inline constexpr const char* kLiveRowsOp = "_RilletLiveRows";

// From [batch, length, ...] to [1, rows, ...]; and back, with zeros for the rows that went. The
// second reads the batch and the length from the mask's shape.
inline constexpr const char* kTakeRowsOp = "_RilletTakeRows";
inline constexpr const char* kPutRowsOp = "_RilletPutRows";

}  // namespace rillet
