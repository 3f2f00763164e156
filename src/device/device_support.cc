#include "device/device_support.h"

#include "base/error.h"
#include "formats/tensor_proto.h"
#include "tensor/elements.h"

namespace rillet {

DeviceInfo NamedDevice(const std::string& type, int index) {
  return {.type = type,
          .index = index,
          .name = absl::StrCat("/job:localhost/replica:0/task:0/device:", type, ":", index)};
}

Allocator& ChooseAllocator(Device& device, const MemoryAttributes& attributes,
                           const StepScopes& step) {
  return attributes.scope_id > 0 ? *step.Find(attributes.scope_id).value()
                                 : device.allocator(attributes);
}

Tensor TensorFromProto(Device& device, std::string_view serialized, MemoryAttributes attributes) {
  const Tensor parsed = ParseTensorProto(serialized);
  attributes.on_host |= !IsPlain(parsed.dtype());
  Tensor tensor(parsed.dtype(), parsed.shape(), device.allocator(attributes));
  if (attributes.on_host) {
    CopyElements(parsed, 0, tensor, 0, parsed.size());
  } else {
    device.CopyFromHost(parsed, tensor);
    // The copy may still be reading `parsed`.
    device.Synchronize();
  }
  return tensor;
}

}  // namespace rillet
