// Lists of floats. The list itself is on the host, and its elements are on the device.
#include <algorithm>

#include "gpu/ops/gpu_ops.h"
#include "gpu/runtime/lane.h"
#include "ops/list/list_access.h"

namespace rillet::gpu {
namespace {

bool HoldsFloats(const Node& node) {
  return node.attrs["element_dtype"].AsType() == DType::kFloat32;
}

// For the ops whose CPU kernels only pass elements around.
Kernel PrepareAsOnCpu(PrepareContext& c) { return PrepareOnCpu(c, /*shapes_only=*/false); }

Kernel PrepareGetItem(PrepareContext& c) {
  return [get = PrepareAsOnCpu(c)](RunContext& r) {
    get(r);
    if (ListOf(r.input(0)).items[*r.in<int32_t>(1)].valid()) return;
    // An element that was never set has been read as zeros, on the host.
    const Tensor zeros = r.output(0);
    Lane::Current()->Upload(zeros.data(), r.Allocate(0, zeros.shape()).data(), zeros.bytes());
  };
}

Kernel PrepareStack(PrepareContext& c) {
  PrepareOnCpu(c, /*shapes_only=*/true);
  return [promised = c.outputs()[0].fact.shape, count = c.attr("num_elements").AsInt(),
          rare = PrepareThroughHost(c)](RunContext& r) {
    const std::vector<Tensor>& items = ListOf(r.input(0), DType::kFloat32).items;
    const auto is_like_first = [&](const Tensor& item) {
      return item.valid() && item.shape() == items[0].shape();
    };
    // Unset elements, and all that is an error, are left to the CPU's kernel.
    if (items.empty() || !std::ranges::all_of(items, is_like_first) ||
        !Compatible(items[0].shape(), ElementShapeFrom(r.input(1))))
      return rare(r);
    const Shape shape = *WithLeadingDim(std::ssize(items), items[0].shape());
    if (!Compatible(shape, promised) || (count >= 0 && count != shape[0])) return rare(r);
    std::byte* to = r.Allocate(0, shape).data();
    for (const Tensor& item : items)
      Lane::Current()->Copy(item.data(), std::exchange(to, to + item.bytes()), item.bytes());
  };
}

constexpr unsigned kTraits = GpuOp::kDescribes | GpuOp::kReadsIntegers;

constexpr GpuOp kOps[] = {
    {"EmptyTensorList", HoldsFloats, PrepareAsOnCpu, kTraits},
    {"TensorListReserve", HoldsFloats, PrepareAsOnCpu, kTraits},
    {"TensorListFromTensor", HoldsFloats, PrepareAsOnCpu, kTraits},
    {"TensorListPushBack", HoldsFloats, PrepareAsOnCpu, kTraits},
    {"TensorListSetItem", HoldsFloats, PrepareAsOnCpu, kTraits},
    {"TensorListGetItem", HoldsFloats, PrepareGetItem, kTraits},
    {"TensorListStack", HoldsFloats, PrepareStack, kTraits},
};

}  // namespace

std::span<const GpuOp> ListOps() { return kOps; }

}  // namespace rillet::gpu
