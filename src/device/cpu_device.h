#pragma once

#include <memory>

#include "graph/device.h"

namespace rillet {

struct CpuDeviceOptions {
  // 0 picks the default.
  int threads = 0;
};

std::shared_ptr<Device> OpenCpuDevice(const CpuDeviceOptions& options);

}  // namespace rillet
