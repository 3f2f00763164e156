// Running a plan on an accelerator, where a run of fixed steps becomes one call.
#include "exec/run_state.h"
#include "graph/run_control.h"

namespace rillet {

// The first run of some steps may be their only one, so they are recorded on the second.
void RunState::RunQueued(RunControl& control) {
  const std::span<const Step> steps = plan_.steps_;
  size_t done = 0;
  for (size_t i = 0; i < replays_.size(); ++i) {
    const auto [first, count] = plan_.recordable_[i];
    RunSteps(steps.subspan(done, first - done), control);
    done = first + count;

    Replay& replay = replays_[i];
    if (replay.runs == 1) {
      // An interruption would be taken for a reason not to record.
      RunControl unlimited;
      replay.give = queue_->Record([&] { RunSteps(steps.subspan(first, count), unlimited); });
    }
    if (replay.give) {
      replay.runs = 2;
      // Until it has ended well, slots of earlier steps have to be cleared.
      const bool failed = std::exchange(failed_, true);
      control.CheckInterrupt();
      replay.give();
      failed_ = failed;
    } else {
      RunSteps(steps.subspan(first, count), control);
      replay.runs = std::min(replay.runs + 1, 2);
    }
  }
  RunSteps(steps.subspan(done), control);
}

}  // namespace rillet
