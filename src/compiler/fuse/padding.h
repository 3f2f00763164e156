// Zero padding that a sliding window can do itself.
#pragma once

#include <optional>
#include <vector>

#include "compiler/uses.h"

namespace rillet {

// The amounts of a Pad that only a 2-D window of these taps reads, if they are less than the taps.
std::optional<std::vector<int64_t>> PaddingWithin(const Node& pad, int64_t height, int64_t width,
                                                  const Uses& uses);

// A MaxPool absorbs a Pad of numbers that are not negative, since no zero can beat them.
void AbsorbPoolPadding(Graph& graph);

}  // namespace rillet
