// Zero padding that a sliding window can do itself.
#pragma once

#include <optional>
#include <vector>

#include "compiler/rewriter.h"

namespace rillet {

// The amounts of a Pad that only a 2-D window of these taps reads, if they are less than the taps.
std::optional<std::vector<int64_t>> PaddingWithin(Node& pad, int64_t height, int64_t width,
                                                  const Rewriter& graph);

}  // namespace rillet
