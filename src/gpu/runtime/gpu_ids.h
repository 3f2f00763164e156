#pragma once

#include <map>
#include <mutex>

namespace rillet {

// The N of "/device:GPU:N".
enum class LogicalGpuId : int {};
// The driver's number for a card.
enum class DriverGpuId : int {};

// Which card each logical GPU is on. Several may be on one. Thread-safe; failures throw Error.
class GpuIdMap {
 public:
  // A pair may be added again, but a logical id cannot move to another card.
  void Add(LogicalGpuId logical, DriverGpuId driver);
  DriverGpuId Find(LogicalGpuId logical) const;

 private:
  mutable std::mutex mutex_;
  std::map<LogicalGpuId, DriverGpuId> drivers_;
};

}  // namespace rillet
