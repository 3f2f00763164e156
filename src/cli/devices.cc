#include <cstdio>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/text.h"
#include "device/cpu_device.h"
#include "gpu/runtime/open_device.h"
#include "memory/reports.h"

namespace rillet::cli {
namespace {

// "MIB[@NODE]". Cards on one node are taken to reach each other.
std::vector<GpuCard> AssumedCards(const std::vector<std::string>& descriptions) {
  std::vector<GpuCard> cards;
  for (const std::string& description : descriptions) {
    const std::vector<std::string> parts = absl::StrSplit(description, '@');
    uint32_t mib = 0;
    int node = 0;
    Require(parts.size() <= 2 && absl::SimpleAtoi(parts[0], &mib) && mib > 0 &&
                (parts.size() == 1 || absl::SimpleAtoi(parts[1], &node)) && node >= 0 &&
                node < 1024,
            "--assume-gpu is '", description, "'; expected MIB or MIB@NODE, such as 16384@1");
    cards.push_back({.name = "assumed", .memory_bytes = size_t{mib} << 20, .numa_node = node});
  }
  for (GpuCard& card : cards) {
    for (int other = 0; other < cards.size(); ++other) {
      if (cards[other].numa_node == card.numa_node) card.peers.push_back(DriverGpuId{other});
    }
  }
  return cards;
}

std::vector<double> VirtualLimits(const std::string& list) {
  std::vector<double> limits;
  if (list == "whole") return limits;
  for (const std::string_view entry : absl::StrSplit(list, ',')) {
    Require(absl::SimpleAtod(entry, &limits.emplace_back()), "--virtual is '", list,
            "'; expected limits in MiB, such as 1024,2048, or 'whole'");
  }
  return limits;
}

std::vector<std::string> Row(const DeviceInfo& info) {
  std::string links;
  for (const DeviceLink& link : info.locality.links) {
    absl::StrAppend(&links, links.empty() ? "" : " ", link.device, ":", link.strength);
  }
  return {info.name,
          info.memory_limit == kNoLimit ? "none" : FormatBytes(info.memory_limit),
          absl::StrCat(info.locality.numa_node),
          absl::StrCat(info.locality.bus_id()),
          links.empty() ? "-" : links,
          info.description};
}

}  // namespace

void Devices(const DevicesArguments& arguments) {
  GpuOptions options{.visible = arguments.visible, .memory_fraction = arguments.memory_fraction};
  for (const std::string& list : arguments.virtual_mib) {
    options.virtual_mib.push_back(VirtualLimits(list));
  }
  const Result<std::vector<GpuCard>> cards =
      arguments.cards.empty() ? Guard(FindGpuCards) : AssumedCards(arguments.cards);
  // Having no GPU is an error only for options that describe one.
  const bool optional =
      options.visible.empty() && options.memory_fraction == 0 && options.virtual_mib.empty();
  GpuIdMap ids;
  const std::vector<LogicalGpu> gpus =
      cards.ok() || !optional ? LayOutGpus(cards.value(), options, ids) : std::vector<LogicalGpu>();

  std::vector<std::vector<std::string>> rows = {
      {"Device", "Limit", "Node", "Bus", "Links", "Description"}};
  for (const auto& cpu :
       arguments.numa ? OpenCpuDevicePerNode({}) : std::vector{OpenCpuDevice({})}) {
    rows.push_back(Row(cpu->info()));
  }
  for (const LogicalGpu& gpu : gpus) rows.push_back(Row(gpu.info));
  PrintTable(rows);
  if (!cards.ok())
    std::fprintf(stderr, "rillet: %s\n", Printable(cards.status().message()).c_str());
}

}  // namespace rillet::cli
