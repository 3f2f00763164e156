#pragma once

#include "graph/device.h"

namespace rillet {

// The host memory of one open device: its allocators, under one limit. They last until this object
// has gone and their last block has been freed. When no device is left open, the process's free
// host memory goes back to the system.
class DeviceMemory {
 public:
  DeviceMemory(int numa_node, size_t limit);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  Allocator& allocator(const MemoryAttributes& attributes);

 private:
  class Account;
  Account* const account_;
};

}  // namespace rillet
