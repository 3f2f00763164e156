// Ops that move elements: between the host and the device, by boxes, and by indices.
#include <algorithm>

#include "base/error.h"
#include "gpu/ops/launches.h"
#include "graph/described_kernel.h"
#include "ops/array/box_copy.h"
#include "tensor/elements.h"
#include "tensor/list.h"

namespace rillet::gpu {
namespace {

Kernel PrepareToDevice(PrepareContext& c) {
  c.SetShape(0, c.shape(0));
  return [](RunContext& r) { Lane::Current()->Upload(r.in(0), r.out(0), r.input(0).bytes()); };
}

Kernel PrepareToHost(PrepareContext& c) {
  c.SetShape(0, c.shape(0));
  return [](RunContext& r) { Lane::Current()->Download(r.in(0), r.out(0), r.input(0).bytes()); };
}

Kernel PrepareUpload(PrepareContext& c) {
  const Tensor& constant = *c.constant(0);
  if (IsPlain(constant.dtype())) {
    c.SetConstant(0, Uploaded(c, constant));
    return {};
  }
  auto list = std::make_shared<TensorList>(ObjectOf<TensorList>(constant));
  for (Tensor& item : list->items) {
    if (item.valid()) item = Uploaded(c, item);
  }
  c.SetConstant(0, HandleTensor(DType::kVariant, std::move(list)));
  return {};
}

Kernel PrepareKeep(PrepareContext& c) {
  c.Promise(0, c.fact(0).shape);
  return [](RunContext& r) {
    const Tensor& input = r.input(0);
    if (input.owns_data()) return r.SetOutput(0, r.Keep(0));
    Lane::Current()->Copy(input.data(), r.Allocate(0, input.shape()).data(), input.bytes());
  };
}

bool MovesNumbers(const Node& node) {
  return !node.outputs.empty() && IsPlain(node.outputs[0].dtype);
}

// Copies the boxes that the CPU's kernel would.
Kernel PrepareBoxes(PrepareContext& c) {
  const Kernel cpu = PrepareOnCpu(c, /*shapes_only=*/false);
  if (!cpu) return {};
  const auto* boxes = cpu.target<BoxCopies>();
  if (boxes == nullptr) throw Unsupported();
  const DType dtype = c.output_dtype(0);
  const size_t size = DTypeSize(dtype);
  Launches launches(c);
  // In these ops nothing that was copied is zeroed afterwards, so one fill does for all borders.
  if (boxes->zero.valid()) {
    const auto unit = static_cast<int>(std::min(size, sizeof(uint64_t)));
    const int64_t bytes =
        MultiplyDims(c.outputs()[0].fact.shape->elements(), static_cast<int64_t>(size));
    launches.Run(Fill{.element_size = unit, .count = bytes / unit}, {});
  }
  for (const BoxCopies::Entry& box : boxes->entries) {
    if (box.source == CopyList::kZeros) continue;
    const Address to = Address::Output(box.output);
    const Address from = box.source == CopyList::kOutput ? to : Address::Input(box.source);
    launches.Copy(dtype, box.dims, from.Plus(box.from.first, size), box.from.strides,
                  to.Plus(box.to.first, size), box.to.strides);
  }
  return launches.Finish();
}

bool HandlesGather(const Node& node) {
  const DType table = node.inputs[0].dtype();
  const DType index = node.inputs[1].dtype();
  return (table == DType::kFloat32 || table == DType::kFloat16 || table == DType::kBFloat16) &&
         (index == DType::kInt32 || index == DType::kInt64);
}

void RequireIndices(const Tensor& indices, int64_t limit) {
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = IntAt(indices, i);
    Require(index >= 0 && index < limit, "element ", i, " of the indices is ", index,
            ", which is not in [0, ", limit, ")");
  }
}

// The host checks the indices, so a bad one fails this very step, before any later effect.
Kernel PrepareGather(PrepareContext& c) {
  const Shape& table = c.shape(0);
  const Shape& indices = c.shape(1);
  const bool general = c.num_inputs() > 2;
  const int axis = general ? NormalizeAxis(c.int_scalar(2), table.rank()) : 0;
  int shared = general ? static_cast<int>(c.attr("batch_dims").AsInt()) : 0;
  if (shared < 0) shared += indices.rank();
  const Gather what = {.batch = table.Product(0, shared),
                       .outer = table.Product(shared, axis),
                       .limit = table[axis],
                       .count = indices.Product(shared, indices.rank()),
                       .row_bytes = table.Product(axis + 1, table.rank()) *
                                    static_cast<int64_t>(DTypeSize(c.dtype(0))),
                       .index_dtype = c.dtype(1)};
  // One slice, as a loop takes in each pass.
  if (what.batch * what.outer * what.count == 1 && c.constant(1) == nullptr) {
    return [what](RunContext& r) {
      RequireIndices(r.input(1), what.limit);
      Lane::Current()->Copy(r.in(0) + IntScalar(r.input(1)) * what.row_bytes, r.out(0),
                            what.row_bytes);
    };
  }
  Launches launches(c);
  const Address no_fault = launches.Scratch({sizeof(IndexFault)}, DType::kUInt8);
  if (const Tensor* constant = c.constant(1)) {
    RequireIndices(*constant, what.limit);
    launches.Run(what, {Address::Input(0), Address::Input(1), no_fault});
    return launches.Finish();
  }
  const Address staged = launches.Scratch(indices, c.dtype(1));
  launches.Run(what, {Address::Input(0), staged, no_fault});
  DescribedKernel kernel = *launches.Finish().target<DescribedKernel>();
  kernel.run = [staged, limit = what.limit, launch = std::move(kernel.run)](RunContext& r) {
    RequireIndices(r.input(1), limit);
    Lane::Current()->Upload(r.in(1), staged.Resolve(r), r.input(1).bytes());
    launch(r);
  };
  return kernel;
}

constexpr GpuOp Transfer(std::string_view name, Kernel (*prepare)(PrepareContext&)) {
  return {name, MovesNumbers, prepare, GpuOp::kDescribes};
}

constexpr GpuOp Boxes(std::string_view name) { return Transfer(name, PrepareBoxes); }

constexpr GpuOp kOps[] = {
    Transfer(kToDeviceOp, PrepareToDevice),
    Transfer(kToHostOp, PrepareToHost),
    Transfer(kUploadOp, PrepareUpload),
    Transfer(kKeepOp, PrepareKeep),
    Boxes("BroadcastTo"),
    Boxes("Concat"),
    Boxes("ConcatV2"),
    Boxes("DepthToSpace"),
    Boxes("Fill"),
    Boxes("MirrorPad"),
    Boxes("Pack"),
    Boxes("Pad"),
    Boxes("PadV2"),
    Boxes("Reverse"),
    Boxes("ReverseV2"),
    Boxes("Roll"),
    Boxes("Slice"),
    Boxes("SpaceToDepth"),
    Boxes("Split"),
    Boxes("SplitV"),
    Boxes("StridedSlice"),
    Boxes("StridedSliceGrad"),
    Boxes("Tile"),
    Boxes("Transpose"),
    Boxes("Unpack"),
    {"Gather", HandlesGather, PrepareGather, GpuOp::kReadsIntegers},
    {"GatherV2", HandlesGather, PrepareGather, GpuOp::kReadsIntegers},
};

}  // namespace

std::span<const GpuOp> MovementOps() { return kOps; }

}  // namespace rillet::gpu
