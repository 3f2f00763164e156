#pragma once

#include <cstdint>
#include <span>
#include <vector>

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
};

// Gives buffers offsets, so that two that are live at once never overlap. Offsets are sums of
// sizes, so they share any alignment that all sizes have.
OffsetPlan PlanOffsets(std::span<const BufferLife> buffers);

}  // namespace rillet
