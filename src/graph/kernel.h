// The two halves of an op: Prepare sees shapes and attributes, and returns the Kernel that
// computes.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "graph/attr.h"
#include "graph/fact.h"

namespace rillet {

class Allocator;
class Device;
class Graph;
class RegionCompiler;
class Resources;
class RunContext;
class RunControl;
struct Node;

// Many threads may call one kernel at once, so it only reads what it captured. Kernels on numbers
// do not allocate: they use their outputs and scratch(). An empty Kernel means that there is
// nothing to compute. A kernel is skipped when its op is pure and every output was given an
// empty shape.
using Kernel = std::function<void(RunContext&)>;

// What ops share within one loaded model.
struct ModelContext {
  Device& device;
  Resources& resources;
  RegionCompiler* regions = nullptr;
};

// How Prepare described one output.
struct OutputPlan {
  enum class Source { kKernel, kExecutor, kView, kConstant };

  Source source = Source::kKernel;
  Fact fact;
  // For a view: of which input, and from which element.
  int input = 0;
  int64_t first = 0;
};

// Prepare is an op's shape rule as well. It checks its inputs, describes its outputs, and returns a
// kernel. It runs once for a plan when shapes are fixed, and otherwise whenever an input's shape or
// a host input's value differs from the last run's. So it sees whole shapes and every host value,
// unless the op's traits ask for more. An output that it does not describe is set by the kernel.
class PrepareContext {
 public:
  // `host_values` has one entry for each input, null unless the value is at hand.
  PrepareContext(const Node& node, std::span<const Fact> inputs,
                 std::span<const Tensor* const> host_values, const ModelContext& model,
                 bool shapes_only);

  // The node's name: unique in the model, and the same in every plan.
  const std::string& name() const;
  const Node& node() const { return node_; }
  // Defaults are filled in, and kinds checked.
  const Attr& attr(std::string_view name) const;

  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  int num_outputs() const { return static_cast<int>(outputs_.size()); }
  const Fact& fact(int input) const { return inputs_[input]; }
  DType dtype(int input) const { return inputs_[input].dtype; }
  const Shape& shape(int input) const;
  DType output_dtype(int output) const { return outputs_[output].fact.dtype; }

  // The value of an input that the signature marks `host`. It is valid only during Prepare.
  const Tensor& value(int input) const;
  std::vector<int64_t> ints(int input) const;
  int64_t int_scalar(int input) const;
  // An input's value, if it is the same on every run; else null. A kernel may keep a copy. It may
  // also be null for a large one, if the input is `packed` or if shapes_only().
  const Tensor* constant(int input) const {
    return inputs_[input].value.valid() ? &inputs_[input].value : nullptr;
  }

  // A float32 input that is the same on every run; else empty.
  Weight weight(int input) const;

  // The executor provides the output, with numbers uninitialised and strings empty.
  void SetShape(int output, const Shape& shape);
  // The output is `input`'s elements from number `first` on. Nothing runs or is copied.
  void SetView(int output, int input, const Shape& shape, int64_t first = 0);
  // The output follows from what Prepare can see. `value` must own its elements.
  void SetConstant(int output, Tensor value);
  // The kernel sets the output, and this much is known of it now.
  void Promise(int output, const PartialShape& shape, const PartialShape& element_shape = {});

  // Makes RunContext::scratch() at least this large.
  void ReserveScratch(size_t bytes) { scratch_bytes_ = std::max(scratch_bytes_, bytes); }

  // True when the kernel will be thrown away. Return early then, before anything costly.
  bool shapes_only() const { return shapes_only_; }

  const ModelContext& model() const { return model_; }
  Resources& resources() const { return model_.resources; }
  ThreadPool& pool() const;

  std::vector<OutputPlan>& outputs() { return outputs_; }
  size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const Node& node_;
  std::span<const Fact> inputs_;
  std::span<const Tensor* const> host_values_;
  const ModelContext& model_;
  bool shapes_only_;
  std::vector<OutputPlan> outputs_;
  size_t scratch_bytes_ = 0;
};

// Where one step finds its inputs and outputs among a run's slots.
struct Wiring {
  struct Input {
    int slot;
    // No later step reads the slot, and this step reads it only here.
    bool last_use;
  };

  std::span<const Input> inputs;
  // Outputs have consecutive slots.
  int first_output = 0;
  int num_outputs = 0;
  // From the op's kForwards trait.
  bool forwards = false;
  // For each output: where its memory comes from, and its dtype.
  std::span<Allocator* const> allocators;
  std::span<const DType> dtypes;
};

// One call of a kernel. Inputs may live in the run's arena or belong to the caller: never write
// to them, and use Keep() for one that must outlast the call.
class RunContext {
 public:
  int num_inputs() const { return static_cast<int>(wiring_->inputs.size()); }
  int num_outputs() const { return wiring_->num_outputs; }

  const Tensor& input(int index) const { return slots_[wiring_->inputs[index].slot]; }
  Tensor& output(int index) { return slots_[wiring_->first_output + index]; }
  template <class T = std::byte>
  const T* in(int index) const {
    return input(index).data<T>();
  }
  template <class T = std::byte>
  T* out(int index) {
    return output(index).data<T>();
  }

  // For outputs that Prepare left to the kernel.
  Tensor& Allocate(int output, const Shape& shape);
  void SetOutput(int output, Tensor value);

  // An input that owns its elements; it is copied only if it must be. On its last use it is moved
  // out, so the result may be unique() and free to change, and input(index) is then invalid.
  Tensor Keep(int index);

  // A value on a branch that was not taken. Only ops with kSeesDead are run with one.
  bool is_dead(int input) const { return dead_[wiring_->inputs[input].slot]; }
  void SetDead(int output) { dead_[wiring_->first_output + output] = true; }

  // 64-byte aligned, uninitialised, and this call's alone.
  template <class T = std::byte>
  T* scratch() const {
    return static_cast<T*>(scratch_);
  }
  ThreadPool& pool() const { return *pool_; }
  // The run's deadline, cancellation and file permissions.
  RunControl& control() const { return *control_; }

 private:
  friend class RunState;
  friend class SoloStep;

  const Wiring* wiring_ = nullptr;
  Tensor* slots_ = nullptr;
  bool* dead_ = nullptr;
  void* scratch_ = nullptr;
  ThreadPool* pool_ = nullptr;
  RunControl* control_ = nullptr;
};

}  // namespace rillet
