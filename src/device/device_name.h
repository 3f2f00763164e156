#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "graph/device.h"

namespace rillet {

// With its type, index and name filled in.
inline DeviceInfo NamedDevice(const std::string& type, int index) {
  return {.type = type,
          .index = index,
          .name = absl::StrCat("/job:localhost/replica:0/task:0/device:", type, ":", index)};
}

}  // namespace rillet
