#pragma once

#include <string>
#include <vector>

#include "graph/kernel.h"
#include "rillet/memory/allocator.h"

namespace rillet {

// What a tensor's memory must be like. Plans decide this for every output, once.
struct MemoryAttributes {
  // Host code reads it, whichever device made it.
  bool on_host = false;
  // It is copied to or from a GPU, or a network card, so it had better be pinned or registered.
  bool gpu_compatible = false;
  bool nic_compatible = false;

  bool operator==(const MemoryAttributes&) const = default;
};

// A direct path to another device of the same type. Stronger is quicker.
struct DeviceLink {
  int device = 0;
  int strength = 0;

  bool operator==(const DeviceLink&) const = default;
};

struct DeviceLocality {
  // 0 if unknown.
  int numa_node = 0;
  std::vector<DeviceLink> links;

  int bus_id() const { return numa_node + 1; }
};

struct DeviceInfo {
  // "CPU" or "GPU", and the number among the devices of that type.
  std::string type;
  int index = 0;
  // In TensorFlow's spelling: "/job:localhost/replica:0/task:0/device:CPU:0".
  std::string name;
  size_t memory_limit = kNoLimit;
  DeviceLocality locality;
  // The hardware, in words.
  std::string description;
};

// Somewhere that kernels run and tensors live. A device may queue work and return at once; its
// kernels, copies and frees then take effect in the order in which they were given.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  const std::string& name() const { return info().name; }
  // Memory that is deallocated is reused only after the work queued before. An allocator outlives
  // its device for as long as any of its blocks is in use.
  virtual Allocator& allocator(const MemoryAttributes& attributes) = 0;
  // The host threads that serve this device.
  virtual ThreadPool& pool() = 0;

  // Describes the node's outputs and returns this device's kernel for it.
  virtual Kernel Prepare(PrepareContext& context) = 0;

  // Both tensors exist, with one dtype and shape.
  virtual void CopyToHost(const Tensor& from, Tensor& to) = 0;
  virtual void CopyFromHost(const Tensor& from, Tensor& to) = 0;
  // Returns when all queued work has ended.
  virtual void Synchronize() = 0;
};

}  // namespace rillet
