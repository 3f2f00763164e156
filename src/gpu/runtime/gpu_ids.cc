#include "gpu/runtime/gpu_ids.h"

#include "base/error.h"

namespace rillet {

void GpuIdMap::Add(LogicalGpuId logical, DriverGpuId driver) {
  const std::scoped_lock lock(mutex_);
  const DriverGpuId known = drivers_.emplace(logical, driver).first->second;
  if (known != driver) {
    Fail(Code::kAlreadyExists, "logical GPU ", static_cast<int>(logical), " is on card ",
         static_cast<int>(known), ", and cannot move to card ", static_cast<int>(driver),
         "; use the same visible list throughout the process");
  }
}

DriverGpuId GpuIdMap::Find(LogicalGpuId logical) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = drivers_.find(logical);
  if (entry == drivers_.end()) {
    Fail(Code::kNotFound, "there is no logical GPU ", static_cast<int>(logical), " among the ",
         drivers_.size(), " in use");
  }
  return entry->second;
}

}  // namespace rillet
