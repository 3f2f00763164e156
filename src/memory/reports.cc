#include "memory/reports.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <map>

#include "absl/strings/str_cat.h"
#include "rillet/memory/fault.h"

namespace rillet {
namespace {

constexpr size_t kHoldersShown = 5;

std::atomic<MemoryFaultHandler> fault_handler = nullptr;

// Named blocks count together by name, and the others by size.
std::string BiggestHolders(const std::vector<HeldBlock>& blocks) {
  struct Group {
    size_t count = 0;
    size_t bytes = 0;
  };
  std::map<std::pair<std::string_view, size_t>, Group> groups;
  for (const HeldBlock& block : blocks) {
    Group& group = groups[{block.holder, block.holder.empty() ? block.bytes : 0}];
    ++group.count;
    group.bytes += block.bytes;
  }
  std::string text;
  for (size_t shown = 0; shown < kHoldersShown && !groups.empty(); ++shown) {
    const auto biggest =
        std::ranges::max_element(groups, {}, [](const auto& entry) { return entry.second.bytes; });
    const auto& [holder, size] = biggest->first;
    const Group& group = biggest->second;
    absl::StrAppend(&text, shown > 0 ? ", " : "",
                    holder.empty() ? absl::StrCat(group.count, " x ", FormatBytes(size))
                                   : absl::StrCat(holder, " (", FormatBytes(group.bytes), ")"));
    groups.erase(biggest);
  }
  return text.empty() ? "none" : text;
}

}  // namespace

std::string FormatBytes(size_t bytes) {
  static constexpr std::array kUnits = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  size_t unit = 0;
  for (size_t rest = bytes; rest >= 1024; rest /= 1024) ++unit;
  const double value = std::ldexp(static_cast<double>(bytes), -10 * static_cast<int>(unit));
  return absl::StrCat(std::round(value * 100) / 100, kUnits[unit]);
}

std::string DescribeExhaustion(size_t asked, const AllocatorStats& stats,
                               const std::vector<HeldBlock>& blocks) {
  std::string text = absl::StrCat("out of memory: asked for ", FormatBytes(asked), "; in use ",
                                  FormatBytes(stats.bytes_in_use));
  if (stats.limit != kNoLimit) absl::StrAppend(&text, " of a limit of ", FormatBytes(stats.limit));
  absl::StrAppend(&text, "; largest free block ", FormatBytes(stats.largest_free_block),
                  "; biggest holders: ", BiggestHolders(blocks));
  return text;
}

MemoryFaultHandler SetMemoryFaultHandler(MemoryFaultHandler handler) {
  return fault_handler.exchange(handler);
}

MemoryFaultHandler GetMemoryFaultHandler() { return fault_handler.load(); }

void ReportFault(const std::string& message) {
  // Through the exported function, so that two of our libraries in a process share one handler.
  if (const MemoryFaultHandler handler = GetMemoryFaultHandler()) return handler(message.c_str());
  std::fprintf(stderr, "rillet: %s\n", message.c_str());
}

void ReportBadFree(const void* pointer) {
  ReportFault(absl::StrCat("double or foreign free: 0x", absl::Hex(pointer),
                           " is not a live block of this allocator"));
}

std::string Allocator::ExhaustionReport(size_t bytes) const {
  return absl::StrCat("out of memory: asked for ", FormatBytes(bytes));
}

}  // namespace rillet
