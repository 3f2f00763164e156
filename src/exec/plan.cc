#include "exec/plan.h"

#include <algorithm>

#include "base/hash_table.h"
#include "exec/layout.h"
#include "exec/run_state.h"
#include "graph/control_flow.h"
#include "graph/described_kernel.h"
#include "graph/op.h"
#include "rillet/status.h"

namespace rillet {
namespace {

// A region's frame is given back while its queue may still be at work in it, so no other may have
// it. Moves one of this queue's to the end, if there is one.
bool PickFrameOf(const Queue& queue, std::vector<std::unique_ptr<RunState>>& idle) {
  const auto own = std::ranges::find(idle, &queue, &RunState::queue);
  if (own == idle.end()) return false;
  std::swap(*own, idle.back());
  return true;
}

}  // namespace

class PlanBuilder {
 public:
  explicit PlanBuilder(Plan& plan)
      : plan_(plan),
        graph_(*plan.graph_),
        slots_(plan.slots_),
        steps_(plan.steps_),
        first_slots_(graph_.nodes().size()),
        control_slots_(graph_.nodes().size(), -1),
        may_be_dead_(graph_.nodes().size()) {}

  void Build(bool use_arena, const Calling& calling) {
    for (const auto& node : graph_.nodes()) AddNode(*node);
    std::vector<int> results;
    results.reserve(graph_.results.size());
    for (const Value& result : graph_.results) results.push_back(SlotOf(result));
    for (const Node* arg : graph_.args) plan_.arg_slots_.push_back(first_slots_[arg->id]);
    for (size_t i = 0; i < calling.held_args.size(); ++i) {
      if (calling.held_args[i]) slots_[plan_.arg_slots_[i]].storage = Storage::kHeld;
    }

    if (use_arena) {
      LayOutArenas(results, calling.inspected_results);
    } else {
      // Only the arena has room for a prepared step's scratch.
      for (Step& step : steps_) step.deferred |= step.prepared.scratch_bytes > 0;
    }
    std::erase_if(steps_, [&](const Step& step) {
      return !step.prepared.kernel && HasOnlyFixedOutputs(step);
    });
    FindLastUses(results);
    for (Step& step : steps_) Finish(step);
    if (plan_.accelerator_ != nullptr) FindRecordable();
  }

 private:
  using Storage = Slot::Storage;

  int SlotOf(Value value) const { return first_slots_[value.node->id] + value.index; }
  bool IsTransient(int slot) const { return slots_[slot].storage == Storage::kTransient; }

  bool HasOnlyFixedOutputs(const Step& step) const {
    if (step.deferred || step.may_be_dead) return false;
    for (int i = 0; i < step.wiring.num_outputs; ++i) {
      if (IsTransient(step.wiring.first_output + i)) return false;
    }
    return true;
  }

  void AddNode(const Node& node) {
    const auto first = static_cast<int>(slots_.size());
    first_slots_[node.id] = first;
    slots_.resize(first + node.outputs.size());
    for (int i = 0; std::cmp_less(i, node.outputs.size()); ++i)
      slots_[first + i].attributes.on_host =
          !IsOnDevice(node, i) || !IsPlain(node.outputs[i].dtype);
    if (node.Is(kConstantOp)) {
      SetConstant(first, node.outputs[0]);
      return;
    }
    if (node.Is(kArgOp)) {
      may_be_dead_[node.id] = node.attrs.Find(kMayBeDeadMark) != nullptr;
      control_slots_[node.id] = first;
      return;
    }

    Step& step = steps_.emplace_back();
    step.node = &node;
    step.on_device = HasDeviceKernel(node);
    step.wiring = {.first_output = first,
                   .num_outputs = static_cast<int>(node.outputs.size()),
                   .forwards = node.op->Has(kForwards)};
    for (const Value& input : node.inputs) step.inputs.push_back({SlotOf(input), false});
    for (const Fact& output : node.outputs) step.dtypes.push_back(output.dtype);
    step.host_inputs = HostInputs(node);
    TrackDeadness(step);
    Prepare(step);
    for (size_t i = 0; i < step.prepared.outputs.size(); ++i) {
      const OutputPlan& output = step.prepared.outputs[i];
      if (output.source == OutputPlan::Source::kConstant) SetConstant(first + i, output.fact);
    }
  }

  void SetConstant(size_t slot, const Fact& fact) {
    slots_[slot].storage = Storage::kConstant;
    slots_[slot].fact = fact;
  }

  // A step that cannot be prepared now is deferred, so that it fails only if it is reached.
  void Prepare(Step& step) const {
    step.deferred = true;
    try {
      if (std::optional<Prepared> prepared =
              PrepareOnFacts(*step.node, plan_.model_, /*shapes_only=*/false)) {
        for (const OutputPlan& output : prepared->outputs) {
          if (output.fact.shape) std::ignore = output.fact.shape->elements();
        }
        step.prepared = *std::move(prepared);
        step.deferred = false;
      }
    } catch (const Error& error) {
      if (error.code() == Code::kResourceExhausted && !step.node->regions.empty()) throw;
    }
  }

  void TrackDeadness(Step& step) {
    const Node& node = *step.node;
    for (const Value& input : node.inputs) {
      if (may_be_dead_[input.node->id]) step.dead_if.push_back(SlotOf(input));
    }
    for (const Node* control : node.controls) {
      if (may_be_dead_[control->id]) step.dead_if.push_back(control_slots_[control->id]);
    }
    step.may_be_dead =
        node.op->Has(kMakesDead) || (!step.dead_if.empty() && !node.Is("ControlTrigger"));
    if (node.op->Has(kSeesDead)) step.dead_if.clear();
    if (!step.may_be_dead) return;
    may_be_dead_[node.id] = true;
    // As a control, a Merge is as dead as its output; a live Switch has a dead output too.
    if (node.Is("Merge") || node.Is(kDeadOp)) {
      control_slots_[node.id] = step.wiring.first_output;
    } else {
      control_slots_[node.id] = step.control_slot = static_cast<int>(slots_.size());
      slots_.emplace_back();
    }
  }

  void FindLastUses(const std::vector<int>& results) {
    std::vector<bool> read_later(slots_.size());
    const auto is_last_use = [&](int slot) {
      const bool last = IsTransient(slot) && !read_later[slot];
      read_later[slot] = true;
      return last;
    };
    plan_.results_.resize(results.size());
    for (size_t i = results.size(); i-- > 0;)
      plan_.results_[i] = {results[i], is_last_use(results[i])};
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      for (int i = 0; i < step->wiring.num_outputs; ++i) {
        if (is_last_use(step->wiring.first_output + i))
          step->releases.push_back(step->wiring.first_output + i);
      }
      HashMap<int, Wiring::Input*> ending;
      for (Wiring::Input& input : step->inputs) {
        input.last_use = is_last_use(input.slot);
        if (input.last_use) {
          step->releases.push_back(input.slot);
          ending[input.slot] = &input;
        } else if (const auto first = ending.find(input.slot); first != ending.end()) {
          first->second->last_use = false;
        }
      }
    }
    plan_.leftovers_ = plan_.arg_slots_;
    std::ranges::copy_if(results, std::back_inserter(plan_.leftovers_),
                         [&](int slot) { return IsTransient(slot); });
  }

  void LayOutArenas(const std::vector<int>& results, const std::vector<bool>& inspected) {
    ArenaLayout layout = LayOut(steps_, slots_, results, inspected);
    plan_.arena_bytes_ = layout.bytes;
    if (const Accelerator* device = plan_.accelerator_) {
      layout = LayOut(steps_, slots_, results, inspected, /*on_device=*/true,
                      /*values=*/!device->separates_values());
      plan_.device_arena_bytes_ = layout.bytes;
    }
    plan_.buffers_ = std::move(layout.buffers);
    plan_.offsets_ = std::move(layout.offsets);
    for (const BufferLife& life : plan_.buffers_)
      plan_.buffer_nodes_.push_back(steps_[life.lower].node);
  }

  bool IsRecordable(const Step& step) const {
    const auto* kernel = step.prepared.kernel.target<DescribedKernel>();
    return step.bare && kernel != nullptr && kernel->run.target<QueuedKernel>() != nullptr &&
           std::ranges::all_of(step.inputs, [&](const Wiring::Input& input) {
             const Storage storage = slots_[input.slot].storage;
             return storage == Storage::kArena || storage == Storage::kConstant;
           });
  }

  void FindRecordable() {
    for (size_t first = 0, end = 0; first < steps_.size(); first = ++end) {
      while (end < steps_.size() && IsRecordable(steps_[end])) ++end;
      if (end - first > 1) plan_.recordable_.push_back({first, end - first});
    }
  }

  void Finish(Step& step) {
    for (int i = 0; i < step.wiring.num_outputs; ++i) {
      step.allocators.push_back(
          &plan_.model_.device.allocator(slots_[step.wiring.first_output + i].attributes));
    }
    step.wiring.inputs = step.inputs;
    step.wiring.allocators = step.allocators;
    step.wiring.dtypes = step.dtypes;
    step.bare = HasOnlyFixedOutputs(step) && step.releases.empty();
    if (step.deferred) step.cache = plan_.num_caches_++;
  }

  Plan& plan_;
  const Graph& graph_;
  std::vector<Slot>& slots_;
  std::vector<Step>& steps_;
  // By node.
  std::vector<int> first_slots_;
  std::vector<int> control_slots_;
  std::vector<bool> may_be_dead_;
};

Plan::Plan(std::shared_ptr<const Graph> graph, const ModelContext& model, bool use_arena,
           const Calling& calling)
    : graph_(std::move(graph)),
      model_(model),
      accelerator_(dynamic_cast<Accelerator*>(&model.device)) {
  PlanBuilder(*this).Build(use_arena, calling);
}

Plan::~Plan() = default;

Plan::Lease Plan::Borrow() const {
  {
    const std::scoped_lock lock(mutex_);
    if (!idle_.empty() && (accelerator_ == nullptr || PickFrameOf(accelerator_->queue(), idle_))) {
      Lease frame(idle_.back().release());
      idle_.pop_back();
      return frame;
    }
    // Giving a frame back must not fail.
    idle_.reserve(++num_frames_);
  }
  return Lease(new RunState(*this));
}

void Plan::GiveBack::operator()(RunState* frame) const {
  frame->Clear();
  const Plan& plan = frame->plan();
  std::unique_ptr<RunState> owned(frame);
  const std::scoped_lock lock(plan.mutex_);
  if (plan.keeps_frames_) {
    plan.idle_.push_back(std::move(owned));
  } else {
    --plan.num_frames_;
  }
}

void Plan::KeepIdleFrames(bool keep) const {
  const std::scoped_lock lock(mutex_);
  keeps_frames_ = keep;
  if (keep) return;
  num_frames_ -= idle_.size();
  idle_.clear();
}

std::shared_ptr<const Plan> RegionCompiler::Compile(std::shared_ptr<const Graph> graph,
                                                    const Calling& calling) const {
  return std::make_shared<Plan>(std::move(graph), model_, use_arena_, calling);
}

}  // namespace rillet
