#include "memory/offset_planner.h"

#include <algorithm>
#include <numeric>

namespace rillet {

// Largest first, each at the lowest offset that is free for its whole life.
OffsetPlan PlanOffsets(std::span<const BufferLife> buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return buffers[i].size; });
  OffsetPlan plan{.offsets = std::vector<int64_t>(buffers.size())};
  std::vector<size_t> by_offset;
  for (size_t i : order) {
    int64_t offset = 0;
    for (size_t j : by_offset) {
      if (buffers[j].lower >= buffers[i].upper || buffers[i].lower >= buffers[j].upper) continue;
      if (plan.offsets[j] >= offset + buffers[i].size) break;
      offset = std::max(offset, plan.offsets[j] + buffers[j].size);
    }
    plan.offsets[i] = offset;
    plan.height = std::max(plan.height, offset + buffers[i].size);
    by_offset.insert(
        std::ranges::upper_bound(by_offset, offset, {}, [&](size_t j) { return plan.offsets[j]; }),
        i);
  }
  return plan;
}

}  // namespace rillet
