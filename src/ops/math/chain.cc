// A run of float32 elementwise ops as one step, computed a block at a time in the first-level
// cache.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "cpu/elementwise/short_chain.h"
#include "cpu/elementwise/vector_math.h"
#include "cpu/gemm/gemm.h"
#include "graph/chain.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

constexpr int64_t kBlock = 512;

struct Instruction {
  cpu::UnaryKernel unary = nullptr;
  cpu::BinaryKernel binary = nullptr;
  // Places in the table of operands: the inputs, the registers, and last the output.
  int a = 0, b = 0, result = 0;
};

class Chain {
 public:
  Chain(PrepareContext& c, int64_t size) : size_(size), num_inputs_(c.num_inputs()) {
    int64_t period = 1;
    for (int i = 0; i < num_inputs_; ++i) {
      sizes_.push_back(c.shape(i).elements());
      if (sizes_[i] != size_) period = std::max(period, sizes_[i]);
    }
    // Blocks start where repeated inputs do.
    block_ = std::min(size_, std::max(period, kBlock / period * period));

    const std::vector<std::string> ops = c.attr("ops").AsStrings();
    const std::vector<int64_t> operands = c.attr("operands").AsInts();
    std::vector<size_t> last_use(num_inputs_ + ops.size());
    for (size_t i = 0; i < operands.size(); ++i) last_use[operands[i]] = i / 2;
    std::vector<int> places(last_use.size());
    std::iota(places.begin(), places.end(), 0);
    std::vector<int> free_registers;
    for (size_t i = 0; i < ops.size(); ++i) {
      const int64_t a = operands[2 * i];
      const int64_t b = operands[2 * i + 1];
      Instruction& instruction = program_.emplace_back(Instruction{.a = places[a], .b = places[b]});
      Resolve(ops[i], instruction);
      if (a >= num_inputs_ && last_use[a] == i) free_registers.push_back(places[a]);
      if (b >= num_inputs_ && last_use[b] == i && b != a) free_registers.push_back(places[b]);
      if (free_registers.empty()) free_registers.push_back(num_inputs_ + num_registers_++);
      instruction.result = places[num_inputs_ + i] = free_registers.back();
      free_registers.pop_back();
    }
    program_.back().result = num_inputs_ + num_registers_;
    stride_ = RoundUp(block_, 16);
    const int64_t repeated =
        std::ranges::count_if(sizes_, [&](int64_t size) { return IsRepeated(size); });
    task_floats_ = (num_registers_ + repeated) * stride_;
    tasks_ = static_cast<int>(
        std::clamp<double>(cycles_ * static_cast<double>(size_) / 10'000, 1, c.pool().threads()));
    c.ReserveScratch(tasks_ * task_floats_ * sizeof(float));
  }

  void operator()(RunContext& r) const {
    if (tasks_ == 1) return RunTask(r, 0, 0, size_);
    const int64_t blocks = CeilDiv(size_, block_);
    r.pool().Run(tasks_, [&](int task) {
      RunTask(r, task, blocks * task / tasks_ * block_,
              std::min(size_, blocks * (task + 1) / tasks_ * block_));
    });
  }

 private:
  bool IsRepeated(int64_t size) const { return size != size_ && size != 1; }
  bool IsScalar(int place) const { return place < num_inputs_ && sizes_[place] == 1 && size_ > 1; }

  void Resolve(const std::string& op, Instruction& instruction) {
    if (const auto unary = cpu::UnaryOpNamed(op)) {
      instruction.unary = cpu::GetUnaryKernel(*unary);
      cycles_ += cpu::Cost(*unary);
      return;
    }
    const cpu::BinaryOp binary = cpu::BinaryOpNamed(op).value();
    using enum cpu::Operands;
    instruction.binary = cpu::GetBinaryKernel(binary, IsScalar(instruction.a)   ? kScalarVector
                                                      : IsScalar(instruction.b) ? kVectorScalar
                                                                                : kVectorVector);
    cycles_ += cpu::Cost(binary);
  }

  void RunTask(RunContext& r, int task, int64_t begin, int64_t end) const {
    std::array<float*, 3 * kMaxChainOps + 2> table;
    float* room = r.scratch<float>() + task * task_floats_;
    for (int i = 0; i < num_registers_; ++i, room += stride_) table[num_inputs_ + i] = room;
    for (int i = 0; i < num_inputs_; ++i) {
      table[i] = const_cast<float*>(r.in<float>(i));
      if (!IsRepeated(sizes_[i])) continue;
      for (int64_t at = 0; at < block_; at += sizes_[i])
        std::copy_n(table[i], sizes_[i], room + at);
      table[i] = std::exchange(room, room + stride_);
    }
    for (int64_t first = begin; first < end; first += block_) {
      const int64_t count = std::min(block_, end - first);
      for (int i = 0; i < num_inputs_; ++i) {
        if (sizes_[i] == size_) table[i] = const_cast<float*>(r.in<float>(i)) + first;
      }
      table[num_inputs_ + num_registers_] = r.out<float>(0) + first;
      for (const Instruction& step : program_) {
        if (step.unary != nullptr) {
          step.unary(table[step.a], table[step.result], count);
        } else {
          step.binary(table[step.a], table[step.b], table[step.result], count);
        }
      }
    }
  }

  int64_t size_;
  int num_inputs_;
  int num_registers_ = 0;
  std::vector<int64_t> sizes_;
  std::vector<Instruction> program_;
  int64_t block_ = 0, stride_ = 0, task_floats_ = 0;
  double cycles_ = 0;
  int tasks_ = 1;
};

// The same for a tensor that fits in one vector. Every operand gets a whole one.
class ShortChain {
 public:
  ShortChain(PrepareContext& c, int64_t size) : size_(size) {
    std::vector<cpu::ShortStep::Place> places;
    for (int i = 0; i < c.num_inputs(); ++i) {
      if (const Tensor* constant = c.constant(i)) {
        places.push_back({true, static_cast<int32_t>(constants_.size())});
        constants_.resize(constants_.size() + cpu::kShortPlaceFloats);
        Spread(*constant, &constants_[places.back().offset]);
      } else {
        places.push_back({false, NewPlace()});
        fed_.push_back(i);
      }
    }
    const std::vector<int64_t> operands = c.attr("operands").AsInts();
    for (const std::string& op : c.attr("ops").AsStrings()) {
      const int64_t a = operands[2 * steps_.size()], b = operands[2 * steps_.size() + 1];
      cpu::ShortStep step = {.code = cpu::ShortStep::CodeOf(op),
                             .continues = !steps_.empty() && a + 1 == std::ssize(places),
                             .a = places[a],
                             .b = places[b],
                             .result = NewPlace()};
      if (const auto unary = cpu::UnaryOpNamed(op)) {
        step.unary = cpu::GetUnaryKernel(*unary);
      } else {
        // A scalar is said to be one, since some kernels then take a shorter way.
        const bool scalar = b < c.num_inputs() && c.shape(static_cast<int>(b)).elements() == 1;
        step.binary = cpu::GetBinaryKernel(
            cpu::BinaryOpNamed(op).value(),
            scalar ? cpu::Operands::kVectorScalar : cpu::Operands::kVectorVector);
      }
      steps_.push_back(step);
      places.push_back({false, step.result});
    }
    c.ReserveScratch(place_floats_ * sizeof(float));
  }

  void operator()(RunContext& r) const {
    auto* places = r.scratch<float>();
    for (size_t i = 0; i < fed_.size(); ++i)
      Spread(r.input(fed_[i]), places + i * cpu::kShortPlaceFloats);
    cpu::RunShortChain(steps_, constants_.data(), places, size_);
    std::copy_n(places + steps_.back().result, size_, r.out<float>(0));
  }

 private:
  int32_t NewPlace() {
    return std::exchange(place_floats_, place_floats_ + cpu::kShortPlaceFloats);
  }

  void Spread(const Tensor& input, float* to) const {
    const int64_t count = input.size();
    for (int64_t at = 0; at < size_; at += count) std::copy_n(input.data<float>(), count, to + at);
  }

  int64_t size_;
  std::vector<float> constants_;
  // The inputs that are not constant, which have the first places.
  std::vector<int> fed_;
  std::vector<cpu::ShortStep> steps_;
  int32_t place_floats_ = 0;
};

Kernel PrepareChain(PrepareContext& c) {
  Shape shape;
  for (int i = 0; i < c.num_inputs(); ++i) shape = BroadcastShapes(shape, c.shape(i));
  c.SetShape(0, shape);
  const int64_t size = shape.elements();
  if (c.shapes_only() || size == 0) return {};
  for (int i = 0; i < c.num_inputs(); ++i) {
    Require(FitsChain(c.shape(i), shape), "shapes ", c.shape(i), " and ", shape, " do not fit");
  }
  // Copying the inputs into whole vectors has to pay off.
  constexpr size_t kMinShortOps = 6;
  if (size <= cpu::VectorLanes() && c.attr("ops").AsList().size() >= kMinShortOps)
    return ShortChain(c, size);
  return Chain(c, size);
}

const OpRegistration kOps = {
    {kChainOp, "inputs: N*float32 -> output: float32",
     "N: int; ops: list(string); operands: list(int)", PrepareChain,
     kElementwise | kPartialShapes | kInPlace},
};

}  // namespace
}  // namespace rillet
