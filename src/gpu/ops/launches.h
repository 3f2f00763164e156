// Builds a node's kernel from the backend's operations.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/ops/gpu_ops.h"
#include "gpu/runtime/gpu_device.h"
#include "ops/nn/packed_op.h"

namespace rillet::gpu {

// Somewhere in the device's memory, which each call of a kernel resolves.
struct Address {
  enum class Base { kNone, kInput, kOutput, kScratch, kFixed };

  static Address Input(int index) { return {Base::kInput, index}; }
  static Address Output(int index = 0) { return {Base::kOutput, index}; }

  Address Plus(int64_t elements, size_t element_size = sizeof(float)) const {
    return {base, index, offset + elements * static_cast<int64_t>(element_size), fixed};
  }
  void* Resolve(RunContext& r) const;

  Base base = Base::kNone;
  int index = 0;
  int64_t offset = 0;
  const std::byte* fixed = nullptr;
};

// A constant's copy on the device, which all of the model's plans share.
Tensor Uploaded(PrepareContext& c, const Tensor& constant);

class Launches {
 public:
  using Prepared = std::shared_ptr<const Operation>;

  explicit Launches(PrepareContext& c)
      : c_(c), device_(static_cast<GpuDevice&>(c.model().device)) {}

  bool tf32() const { return device_.tf32(); }

  Address Scratch(const Shape& shape, DType dtype = DType::kFloat32);
  Address Constant(const Tensor& value);

  // Throws Unsupported if the backend has no kernel for this case.
  template <class Description>
  Prepared Prepare(const Description& what) {
    Operation* operation = nullptr;
    const Outcome outcome = device_.card().Prepare(what, &operation);
    return Own(outcome, operation);
  }
  // An input that was left on the host, as a constant, is uploaded now. Input 1 is packed if the
  // operation needs that.
  void Add(const Prepared& operation, std::vector<Address> inputs, Address output);
  template <class Description>
  void Run(const Description& what, std::vector<Address> inputs,
           Address output = Address::Output()) {
    Add(Prepare(what), std::move(inputs), output);
  }

  void Copy(DType dtype, const Shape& dims, Address from, const Shape& from_strides, Address to,
            const Shape& to_strides);
  // A dense copy, in scratch memory, of the box of floats that has these strides.
  Address Gathered(Address from, const Shape& dims, const Shape& strides);

  // The epilogue of a product or convolution whose inputs are {x, Input(1), bias(), residual()}.
  // The fusion's scale goes into the weights.
  Epilogue Fuse(const Fusion& fusion);
  Address bias() const { return InputOrNone(fusion_.bias); }
  Address residual() const { return InputOrNone(fusion_.residual); }

  Kernel Finish(double multiply_adds = 0);

 private:
  struct Launch {
    void operator()(RunContext& r, int64_t workspace) const;

    Prepared operation;
    std::vector<Address> inputs;
    Address output;
    // Where input 1 is packed on each call, if it has to be.
    Address packed;
  };

  static Address InputOrNone(int input) {
    return input == Fusion::kAbsent ? Address() : Address::Input(input);
  }
  static Prepared Own(const Outcome& outcome, Operation* operation);
  Address Hold(Tensor on_device);

  PrepareContext& c_;
  GpuDevice& device_;
  Fusion fusion_;
  std::vector<Launch> launches_;
  std::vector<Tensor> held_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace rillet::gpu
