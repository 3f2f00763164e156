// Turns a machine's cards and the user's options into logical GPUs. It needs no driver.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "gpu/runtime/gpu_ids.h"
#include "graph/device.h"

namespace rillet {

// What a driver says of one card.
struct GpuCard {
  std::string name;
  size_t memory_bytes = 0;
  // Negative if unknown.
  int numa_node = -1;
  // The cards whose memory this one can reach.
  std::vector<DriverGpuId> peers;
};

struct GpuOptions {
  // Driver ids, such as "2,0", which pick and order the cards. Empty means all.
  std::string visible;
  // Of each card's memory; 0 means all. Above 1 oversubscribes it, which takes unified memory.
  double memory_fraction = 0;
  // For each visible card, the limits of its virtual devices. An empty list leaves the card whole.
  std::vector<std::vector<double>> virtual_mib;
};

struct LogicalGpu {
  DriverGpuId driver{};
  DeviceInfo info;
};

// `cards` is in the driver's order, and the result in that of logical ids, which are added to
// `ids`. Invalid options throw Error.
std::vector<LogicalGpu> LayOutGpus(std::span<const GpuCard> cards, const GpuOptions& options,
                                   GpuIdMap& ids);

}  // namespace rillet
