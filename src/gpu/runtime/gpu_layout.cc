#include "gpu/runtime/gpu_layout.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "device/device_name.h"

namespace rillet {
namespace {

constexpr double kMiB = 1 << 20;
constexpr double kMaxFraction = 1024;
constexpr size_t kMaxDevicesPerCard = 128;
constexpr int kPeerStrength = 1;
constexpr int kSameCardStrength = 1000;

std::vector<int> VisibleCards(const std::string& list, int count) {
  std::vector<int> visible;
  if (list.empty()) {
    for (int id = 0; id < count; ++id) visible.push_back(id);
    return visible;
  }
  for (const std::string_view entry : absl::StrSplit(list, ',')) {
    int id = 0;
    Require(absl::SimpleAtoi(entry, &id), "the visible list '", list, "' holds '", entry,
            "'; expected card numbers, such as 2,0");
    Require(id >= 0 && id < count, "the visible list '", list, "' names card ", id,
            ", but there are ", count, " card(s), numbered from 0");
    Require(std::ranges::count(visible, id) == 0, "the visible list '", list, "' names card ", id,
            " twice");
    visible.push_back(id);
  }
  return visible;
}

// The limits of the logical GPUs on one card.
std::vector<size_t> Limits(const GpuCard& card, int id, double fraction,
                           std::span<const double> virtual_mib) {
  const auto memory = static_cast<double>(card.memory_bytes);
  if (virtual_mib.empty())
    return {static_cast<size_t>(fraction > 0 ? std::min(fraction * memory, 0x1p62) : memory)};
  Require(virtual_mib.size() <= kMaxDevicesPerCard, "card ", id, " cannot have more than ",
          kMaxDevicesPerCard, " virtual devices");
  std::vector<size_t> limits;
  double total = 0;
  for (const double mib : virtual_mib) {
    Require(mib > 0, "a virtual device's limit must be above 0 MiB, not ", mib);
    total += mib;
    Require(total * kMiB <= memory, "the virtual devices on card ", id, " need at least ", total,
            " MiB, but it has ", memory / kMiB);
    limits.push_back(static_cast<size_t>(mib * kMiB));
  }
  return limits;
}

int LinkStrength(std::span<const GpuCard> cards, DriverGpuId a, DriverGpuId b) {
  const auto reaches = [&](DriverGpuId from, DriverGpuId to) {
    return std::ranges::count(cards[static_cast<int>(from)].peers, to) > 0;
  };
  if (a == b) return kSameCardStrength;
  return reaches(a, b) && reaches(b, a) ? kPeerStrength : 0;
}

}  // namespace

std::vector<LogicalGpu> LayOutGpus(std::span<const GpuCard> cards, const GpuOptions& options,
                                   GpuIdMap& ids) {
  const std::vector<int> visible = VisibleCards(options.visible, static_cast<int>(cards.size()));
  const double fraction = options.memory_fraction;
  Require(fraction >= 0 && fraction <= kMaxFraction, "the memory fraction must be from 0 to ",
          kMaxFraction, ", not ", fraction);
  auto virtual_mib = options.virtual_mib;
  if (!virtual_mib.empty()) {
    Require(fraction == 0, "give a memory fraction or virtual devices, not both");
    Require(virtual_mib.size() == visible.size(), "there are ", virtual_mib.size(),
            " list(s) of virtual devices for ", visible.size(),
            " visible card(s); expected one for each");
  }
  virtual_mib.resize(visible.size());

  std::vector<LogicalGpu> gpus;
  for (size_t i = 0; i < visible.size(); ++i) {
    const GpuCard& card = cards[visible[i]];
    for (const size_t limit : Limits(card, visible[i], fraction, virtual_mib[i])) {
      DeviceInfo info = NamedDevice("GPU", static_cast<int>(gpus.size()));
      info.memory_limit = limit;
      info.locality.numa_node = std::max(card.numa_node, 0);
      info.description = absl::StrCat("card ", visible[i], ", ", card.name);
      gpus.push_back({DriverGpuId{visible[i]}, std::move(info)});
    }
  }
  for (LogicalGpu& gpu : gpus) {
    ids.Add(LogicalGpuId{gpu.info.index}, gpu.driver);
    for (const LogicalGpu& other : gpus) {
      const int strength = &other != &gpu ? LinkStrength(cards, gpu.driver, other.driver) : 0;
      if (strength > 0) gpu.info.locality.links.push_back({other.info.index, strength});
    }
  }
  return gpus;
}

}  // namespace rillet
