// cuDNN's graph interface: descriptors, and the choice of an engine to run a graph of them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/cuda/libraries.h"

namespace rillet::cuda {

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& Set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return SetArray(name, type, 1, &value);
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return SetArray(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& Set(cudnnBackendAttributeName_t name, const Descriptor& value) {
    return Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, value.get());
  }
  template <class T>
  Descriptor& SetArray(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t count, const T* values) {
    Check(cudnnBackendSetAttribute(get(), name, type, count, static_cast<const void*>(values)),
          "set an attribute");
    return *this;
  }
  // Returns how many values there are.
  template <class T>
  int64_t Get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room,
              T* values) const {
    int64_t count = 0;
    Check(cudnnBackendGetAttribute(get(), name, type, room, &count, static_cast<void*>(values)),
          "read an attribute");
    return count;
  }

  void Finalize();
  // False if cuDNN refuses what it describes.
  bool TryFinalize();

 private:
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle_;
};

// A float32 tensor with its channels last in memory; `dims` has them second, as cuDNN names them.
Descriptor ChannelsLast(int64_t id, std::span<const int64_t> dims, int64_t alignment,
                        bool is_virtual = false);

// An engine, ready to run a graph. One thread at a time may use it.
class DnnPlan {
 public:
  struct Needs {
    bool tf32 = false;
    size_t max_workspace = 0;
  };

  // The first engine by cuDNN's estimate that is deterministic and exact enough. None is timed, so
  // that every process computes the same bits.
  static std::optional<DnnPlan> Choose(cudnnHandle_t handle, std::span<const Descriptor> operations,
                                       const Needs& needs);

  const std::string& name() const { return name_; }
  size_t workspace_bytes() const { return workspace_bytes_; }
  void Execute(cudnnHandle_t handle, std::span<const int64_t> ids,
               std::span<const void* const> tensors, void* workspace) const;

 private:
  std::optional<Descriptor> configuration_;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
  std::string name_;
  size_t workspace_bytes_ = 0;
};

}  // namespace rillet::cuda
