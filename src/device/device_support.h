// What is the same for every type of device.
#pragma once

#include <string>
#include <string_view>

#include "graph/device.h"
#include "rillet/memory/scopes.h"

namespace rillet {

// With its type, index and name filled in.
DeviceInfo NamedDevice(const std::string& type, int index);

// The field of one of the step's scopes, if the attributes name one; otherwise the device's own.
Allocator& ChooseAllocator(Device& device, const MemoryAttributes& attributes,
                           const StepScopes& step);

// Builds a tensor in the device's memory from a serialized TensorProto. A malformed one is
// INVALID_ARGUMENT.
Tensor TensorFromProto(Device& device, std::string_view serialized,
                       MemoryAttributes attributes = {});

}  // namespace rillet
