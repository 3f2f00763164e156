// Ops that the backend's elementwise programs compute.
#include <algorithm>

#include "gpu/ops/launches.h"
#include "gpu/ops/math_names.h"
#include "graph/chain.h"
#include "graph/op.h"
#include "ops/array/box_copy.h"
#include "ops/math/bias_format.h"

namespace rillet::gpu {
namespace {

using Step = Elementwise::Step;

bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

// One that runs over output 0. Its inputs are added first, and then its steps.
class Program {
 public:
  explicit Program(PrepareContext& c) : c_(c), launches_(c), shape_(*c.outputs()[0].fact.shape) {}

  const Shape& shape() const { return shape_; }

  // `seen_as` broadcasts to the output's shape.
  void AddInput(int input, const Shape& seen_as) {
    Add(Address::Input(input), c_.dtype(input), seen_as);
  }
  void AddInputs() {
    for (int i = 0; i < c_.num_inputs(); ++i) AddInput(i, c_.shape(i));
  }
  void AddConstant(float value) {
    Add(launches_.Constant(Tensor::Scalar(value)), DType::kFloat32, {});
  }

  Kernel Finish(std::span<const Step> steps) {
    if (inputs_.size() > Elementwise::kMaxInputs || steps.size() > Elementwise::kMaxSteps)
      throw Unsupported();
    Elementwise what = {
        .rank = shape_.rank(),
        .inputs = inputs_.data(),
        .input_count = static_cast<int>(inputs_.size()),
        .steps = steps.data(),
        .step_count = static_cast<int>(steps.size()),
        .integers = std::ranges::none_of(inputs_, IsFloat, &Elementwise::Input::dtype),
        .output = c_.output_dtype(0)};
    std::ranges::copy(shape_, what.dims);
    launches_.Run(what, addresses_);
    return launches_.Finish();
  }
  // For one step, on the inputs in order.
  Kernel Finish(Math math) {
    const auto operand = [&](int index) -> uint8_t {
      return index < OperandCount(math) ? index : 0;
    };
    return Finish({{Step{math, 0, operand(1), operand(2)}}});
  }

 private:
  void Add(Address address, DType dtype, const Shape& shape) {
    addresses_.push_back(address);
    std::ranges::copy(Broadcast(shape, shape_).strides, inputs_.emplace_back(dtype).strides);
  }

  PrepareContext& c_;
  Launches launches_;
  const Shape shape_;
  std::vector<Address> addresses_;
  std::vector<Elementwise::Input> inputs_;
};

bool HandlesMath(const Node& node) {
  const Math math = *MathNamed(node.op->name);
  if (const Attr* strict = node.attrs.Find("incompatible_shape_error"); strict && !strict->AsBool())
    return false;
  const DType dtype = node.inputs.back().dtype();
  if (dtype == DType::kBool)
    return math == Math::kLogicalNot || math == Math::kEqual || math == Math::kNotEqual ||
           (math >= Math::kLogicalAnd && math <= Math::kSelect);
  return dtype == DType::kFloat32 ||
         ((dtype == DType::kInt32 || dtype == DType::kInt64) && TakesIntegers(math));
}

Kernel PrepareMath(PrepareContext& c) {
  const Math math = *MathNamed(c.node().op->name);
  Program program(c);
  for (int i = 0; i < c.num_inputs(); ++i) {
    Shape shape = c.shape(i);
    // Select's condition may have one entry for each row.
    while (i == 0 && c.node().Is("Select") && shape.rank() < program.shape().rank())
      shape.push_back(1);
    program.AddInput(i, shape);
  }
  if (math == Math::kLeakyRelu) program.AddConstant(c.attr("alpha").AsFloat());
  return program.Finish(math);
}

bool HandlesChain(const Node& node) {
  return std::ranges::all_of(node.attrs["ops"].AsList(),
                             [](const Attr& op) { return MathNamed(op.AsString()).has_value(); });
}

Kernel PrepareChain(PrepareContext& c) {
  Program program(c);
  for (int i = 0; i < c.num_inputs(); ++i) {
    Shape shape = c.shape(i);
    while (shape.rank() > 0 && shape[0] == 1) shape.Erase(0);
    program.AddInput(i, shape.elements() == program.shape().elements() ? program.shape() : shape);
  }
  const std::vector<int64_t> operands = c.attr("operands").AsInts();
  std::vector<Step> steps;
  for (const Attr& op : c.attr("ops").AsList()) {
    const size_t at = 2 * steps.size();
    steps.push_back({*MathNamed(op.AsString()), static_cast<uint8_t>(operands[at]),
                     static_cast<uint8_t>(operands[at + 1])});
  }
  return program.Finish(steps);
}

Kernel PrepareBiasAdd(PrepareContext& c) {
  Program program(c);
  Shape bias = c.shape(1);
  if (c.node().Is("BiasAdd") && BiasChannelsFirst(c)) {
    while (bias.rank() + 1 < program.shape().rank()) bias.push_back(1);
  }
  program.AddInput(0, c.shape(0));
  program.AddInput(1, bias);
  return program.Finish(Math::kAdd);
}

bool HandlesAddN(const Node& node) {
  return TakesFloats(node) && node.inputs.size() <= Elementwise::kMaxSteps;
}

Kernel PrepareAddN(PrepareContext& c) {
  Program program(c);
  program.AddInputs();
  std::vector<Step> steps;
  for (int i = 1; i < c.num_inputs(); ++i) {
    const int sum = i == 1 ? 0 : c.num_inputs() + i - 2;
    steps.push_back({Math::kAdd, static_cast<uint8_t>(sum), static_cast<uint8_t>(i)});
  }
  return program.Finish(steps);
}

bool HandlesCast(const Node& node) {
  const auto known = [](DType dtype) {
    using enum DType;
    return IsFloat(dtype) ||
           std::ranges::count(std::array{kBool, kInt8, kUInt8, kInt16, kUInt16, kInt32, kInt64},
                              dtype) > 0;
  };
  return known(node.inputs[0].dtype()) && known(node.outputs[0].dtype) &&
         !node.attrs["Truncate"].AsBool();
}

Kernel PrepareCast(PrepareContext& c) {
  Program program(c);
  program.AddInputs();
  return program.Finish(Math::kIdentity);
}

Kernel PrepareFilledLike(PrepareContext& c) {
  Launches launches(c);
  const float value = c.node().Is("OnesLike") ? 1 : 0;
  launches.Run(Fill{.count = c.shape(0).elements(), .bits = std::bit_cast<uint32_t>(value)}, {});
  return launches.Finish();
}

constexpr GpuOp kMath = {"", HandlesMath, PrepareMath};

constexpr GpuOp kOps[] = {
    {kChainOp, HandlesChain, PrepareChain},       {"BiasAdd", TakesFloats, PrepareBiasAdd},
    {"BiasAddV1", TakesFloats, PrepareBiasAdd},   {"AddN", HandlesAddN, PrepareAddN},
    {"Cast", HandlesCast, PrepareCast},           {"ZerosLike", TakesFloats, PrepareFilledLike},
    {"OnesLike", TakesFloats, PrepareFilledLike},
};

}  // namespace

std::span<const GpuOp> ElementwiseOps() { return kOps; }

const GpuOp& MathOp() { return kMath; }

}  // namespace rillet::gpu
