#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

#include "rillet/export.h"

namespace rillet {

// A buffer that lives from time `lower` up to, not including, `upper`.
struct BufferLife {
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t size = 0;
};

struct OffsetPlan {
  std::vector<int64_t> offsets;
  int64_t height = 0;
  // The most bytes that are live at once. No plan is lower.
  int64_t live_bytes = 0;
};

// Gives buffers offsets, so that two that are live at once never overlap. Offsets are sums of
// sizes, so they share any alignment that all sizes have. Throws Error if a size is negative, a
// life ends before it starts, or the sizes add up to 2^63.
//
// With no `effort` it does a small, fixed amount of work, and the result depends only on the
// buffers. Otherwise it goes on searching for that long, or until the height is `live_bytes`.
RILLET_API OffsetPlan PlanOffsets(std::span<const BufferLife> buffers,
                                  std::chrono::duration<double> effort = {});

}  // namespace rillet
