// v1 control flow. Frames become regions in compiler/, so only Switch and Merge have kernels.
#include "graph/control_flow.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

Kernel PrepareSwitch(PrepareContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.Promise(i, c.fact(0).shape, c.fact(0).element_shape);
  return [](RunContext& r) {
    RequireRank(r.input(1).shape(), 0, "the predicate");
    const int64_t index = IntAt(r.input(1), 0);
    const int64_t taken = index >= 0 && index < r.num_outputs() ? index : r.num_outputs() - 1;
    for (int i = 0; i < r.num_outputs(); ++i) {
      if (i == taken) {
        r.SetOutput(i, r.input(0));
      } else {
        r.SetDead(i);
      }
    }
  };
}

Kernel PrepareMerge(PrepareContext& c) {
  Require(c.num_inputs() > 0, "there must be at least one input");
  Fact common = c.fact(0);
  for (int i = 1; i < c.num_inputs(); ++i) common = CommonFact(common, c.fact(i));
  c.Promise(0, common.shape, common.element_shape);
  c.SetShape(1, {});
  return [](RunContext& r) {
    for (int i = 0; i < r.num_inputs(); ++i) {
      if (r.is_dead(i)) continue;
      r.SetOutput(0, r.input(i));
      *r.out<int32_t>(1) = i;
      return;
    }
    r.SetDead(0);
    r.SetDead(1);
  };
}

Kernel PrepareLoopCond(PrepareContext& c) {
  c.SetView(0, 0, c.shape(0));
  return {};
}

Kernel PrepareDead(PrepareContext&) {
  return [](RunContext& r) {
    for (int i = 0; i < r.num_outputs(); ++i) r.SetDead(i);
  };
}

constexpr unsigned kSwitches = kAnyShape | kForwards | kMakesDead;
constexpr const char* kEnterAttrs =
    "T: type; frame_name: string; is_constant: bool = false; parallel_iterations: int = 10";

const OpRegistration kOps = {
    {"Switch", "data: T, pred: bool -> output_false: T, output_true: T", "T: type", PrepareSwitch,
     kSwitches},
    {"_SwitchN", "data: T, output_index: int32 -> outputs: num_outs*T", "num_outs: int; T: type",
     PrepareSwitch, kSwitches},
    {"Merge", "inputs: N*T -> output: T, value_index: int32", "T: type; N: int", PrepareMerge,
     kAnyShape | kForwards | kSeesDead},
    {"LoopCond", "input: bool -> output: bool", "", PrepareLoopCond, kPartialShapes},
    {"ControlTrigger", "->", "", [](PrepareContext&) { return Kernel(); }, kSeesDead},
    {kDeadOp, "-> outputs: T", "T: list(type)", PrepareDead, kMakesDead},
    {"Enter", "data: T -> output: T", kEnterAttrs, nullptr},
    {"Exit", "data: T -> output: T", "T: type", nullptr},
    {"NextIteration", "data: T -> output: T", "T: type", nullptr},
    {"RefSwitch", "data: ref T, pred: bool -> output_false: ref T, output_true: ref T", "T: type",
     nullptr},
    {"RefMerge", "inputs: ref N*T -> output: ref T, value_index: int32", "T: type; N: int",
     nullptr},
    {"RefEnter", "data: ref T -> output: ref T", kEnterAttrs, nullptr},
    {"RefExit", "data: ref T -> output: ref T", "T: type", nullptr},
    {"RefNextIteration", "data: ref T -> output: ref T", "T: type", nullptr},
};

}  // namespace
}  // namespace rillet
