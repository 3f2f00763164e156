#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "gpu/runtime/gpu.h"

namespace rillet::gpu {

// A backend's cards, and the logical GPUs that are open on them. Thread-safe.
class Platform {
 public:
  // The process's own, which loads the plug-in when it first needs it.
  static Platform& Default();

  explicit Platform(Backend* backend) : backend_(backend) {}

  // In the driver's order. UNAVAILABLE, saying what is missing, if there are none.
  std::vector<GpuCard> Cards();

  // Logical GPU number `index` of that layout. Those who ask for the same one share it.
  std::shared_ptr<Gpu> Open(const GpuOptions& options, int index, MemoryMode mode);

  void AddVisitor(MemoryKind kind, RegionVisitor visitor);

 private:
  Backend& backend();

  std::mutex mutex_;
  Backend* backend_;
  GpuIdMap ids_;
  Visitors visitors_;
  bool opened_any_ = false;
  std::vector<std::weak_ptr<Gpu>> open_;
};

}  // namespace rillet::gpu
