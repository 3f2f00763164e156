#pragma once

#include <memory>
#include <vector>

#include "graph/device.h"
#include "rillet/memory/sub_allocator.h"

namespace rillet {

struct CpuDeviceOptions {
  // 0 picks the default.
  int threads = 0;
  // The most bytes that this device's tensors may hold at once. 0 means no limit.
  size_t memory_limit = 0;
  // A node's device has its workers pinned there, and takes its memory there.
  int numa_node = kAnyNumaNode;
};

// Each model opens its own. Those with the same threads and node share their workers.
std::shared_ptr<Device> OpenCpuDevice(const CpuDeviceOptions& options);

// One device for each NUMA node that has CPUs which this process may use.
std::vector<std::shared_ptr<Device>> OpenCpuDevicePerNode(CpuDeviceOptions options);

}  // namespace rillet
