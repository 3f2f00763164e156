#pragma once

#include <memory>
#include <vector>

#include "exec/plan.h"

namespace rillet {

// All that one run of a plan changes: its slots, its arena, and what deferred steps remember.
class Frame {
 public:
  explicit Frame(const Plan& plan);

  const Plan& plan() const { return plan_; }

  // Arguments must match the plan's facts. One that does not own its elements is never changed.
  // All but held ones have to be set again before each run.
  void SetArg(int index, Tensor value) {
    const int slot = plan_.arg_slots_[index];
    slots_[slot] = std::move(value);
    dead_[slot] = false;
  }
  void SetArgDead(int index) { dead_[plan_.arg_slots_[index]] = true; }

  void Run(RunControl& control);

  bool is_dead(int result) const { return dead_[plan_.results_[result].slot]; }
  // A dead result is an error.
  const Tensor& result(int index) const;
  // The same, owning its elements. Take results in order, once each.
  Tensor Take(int index);

  // Lets go of every tensor of the run.
  void Clear();

 private:
  // A deferred step, as last prepared.
  struct Cache {
    bool valid = false;
    std::vector<Shape> shapes;
    std::vector<Tensor> host_values;
    Prepared prepared;
  };

  void RunSteps(std::span<const Step> steps, RunControl& control);
  // In profile.cc.
  void RunProfiled(const RunControl& control);
  void RunInFull(const Step& step);
  void RunLive(const Step& step);
  const Prepared& PrepareDeferred(const Step& step);
  bool TakeOverInput(const Step& step, const OutputPlan& output);

  const Plan& plan_;
  std::vector<Tensor> slots_;
  std::unique_ptr<bool[]> dead_;
  Tensor arena_;
  Tensor deferred_scratch_;
  std::vector<Cache> caches_;
  RunContext context_;
  bool failed_ = false;
};

// An input for a region to use during the call. One that owns its elements is shared, so that the
// region can keep it without a copy.
inline Tensor Lend(RunContext& r, int input) {
  return r.input(input).owns_data() ? r.Keep(input) : r.input(input);
}

}  // namespace rillet
