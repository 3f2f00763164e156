// What allocators say when something has gone wrong.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "rillet/memory/allocator.h"

namespace rillet {

// For example "1.5 MiB" or "12 B".
std::string FormatBytes(size_t bytes);

struct HeldBlock {
  // Empty if the block has no name.
  std::string_view holder;
  size_t bytes = 0;
};

// What was asked, what is in use, the largest free block and the biggest holders.
std::string DescribeExhaustion(size_t asked, const AllocatorStats& stats,
                               const std::vector<HeldBlock>& blocks);

// Both call the fault handler, so no lock may be held.
void ReportFault(const std::string& message);
[[gnu::cold]] void ReportBadFree(const void* pointer);

}  // namespace rillet
