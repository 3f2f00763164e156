#include "plugins/cuda/dnn_graph.h"

#include <algorithm>

namespace rillet::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> Handles(std::span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles(descriptors.size());
  std::ranges::transform(descriptors, handles.begin(), &Descriptor::get);
  return handles;
}

// Configurations of engines, the most promising first.
std::vector<Descriptor> Candidates(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  std::vector<Descriptor> configurations;
  if (!heuristic.TryFinalize()) return configurations;
  const auto results = [&](int64_t room, cudnnBackendDescriptor_t* values) {
    return heuristic.Get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, room,
                         values);
  };
  const int64_t most = results(0, nullptr);
  for (int64_t i = 0; i < most; ++i)
    configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  const int64_t count =
      most == 0 ? 0 : std::min(most, results(most, Handles(configurations).data()));
  configurations.erase(configurations.begin() + count, configurations.end());
  return configurations;
}

bool IsAcceptable(const Descriptor& engine, bool tf32) {
  cudnnBackendNumericalNote_t numerical[2 * CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  const int64_t count = engine.Get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                   std::ssize(numerical), numerical);
  for (const auto note : std::span(numerical, count)) {
    // For float32, tensor cores mean TF32.
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !tf32) return false;
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS || note == CUDNN_NUMERICAL_NOTE_FFT ||
        note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
        note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) {
      return false;
    }
  }
  // Compiling takes longer than loading a whole model does.
  cudnnBackendBehaviorNote_t behavior[2 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT];
  const std::span notes(behavior,
                        engine.Get(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
                                   std::ssize(behavior), behavior));
  return std::ranges::count(notes, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  Check(cudnnBackendCreateDescriptor(type, &made), "make a descriptor");
  handle_.reset(made);
}

void Descriptor::Finalize() { Check(cudnnBackendFinalize(get()), "accept a descriptor"); }

bool Descriptor::TryFinalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) return false;
  Check(status, "accept a descriptor");
  return true;
}

Descriptor ChannelsLast(int64_t id, std::span<const int64_t> dims, int64_t alignment,
                        bool is_virtual) {
  std::vector<int64_t> strides(dims.size(), 1);
  int64_t stride = dims[1];
  for (size_t axis = dims.size() - 1; axis > 1; stride *= dims[axis--]) strides[axis] = stride;
  strides[0] = stride;
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
      .Set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment)
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .Finalize();
  return tensor;
}

std::optional<DnnPlan> DnnPlan::Choose(cudnnHandle_t handle, std::span<const Descriptor> operations,
                                       const Needs& needs) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .SetArray(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                std::ssize(operations), Handles(operations).data());
  if (!graph.TryFinalize()) return std::nullopt;
  // One engine's failure is no reason to pass over the others.
  Status failure;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& configuration : Candidates(graph, mode)) {
      const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
      cudnnBackendDescriptor_t target = engine.get();
      configuration.Get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &target);
      if (!IsAcceptable(engine, needs.tf32)) continue;
      DnnPlan made;
      made.plan_.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
          .Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      const Result<bool> built = Guard([&] { return made.plan_.TryFinalize(); });
      // Which engine runs, and so the result's bits, must not depend on the memory that is free.
      if (!built && built.status().code() == Code::kResourceExhausted) throw Error(built.status());
      if (!built) failure = built.status();
      if (!built || !*built) continue;
      int64_t bytes = 0, number = 0;
      made.plan_.Get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
      if (bytes > needs.max_workspace) continue;
      engine.Get(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &number);
      made.configuration_ = std::move(configuration);
      made.workspace_bytes_ = bytes;
      made.name_ = absl::StrCat("cudnn:", number);
      return made;
    }
  }
  if (!failure.ok()) throw Error(failure);
  return std::nullopt;
}

void DnnPlan::Execute(cudnnHandle_t handle, std::span<const int64_t> ids,
                      std::span<const void* const> tensors, void* workspace) const {
  Descriptor arguments(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .SetArray(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(tensors),
                tensors.data())
      .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .Finalize();
  Check(cudnnBackendExecute(handle, plan_.get(), arguments.get()), "run an engine");
}

}  // namespace rillet::cuda
