#include "session/compiled_request.h"

#include <algorithm>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/fork.h"
#include "base/stack.h"
#include "compiler/fuse/fuse.h"
#include "compiler/import/lower.h"
#include "compiler/schedule/branches.h"
#include "compiler/schedule/place.h"
#include "compiler/simplify/sealing.h"
#include "compiler/simplify/simplify.h"
#include "exec/run_state.h"
#include "formats/tensor_bytes.h"
#include "tensor/default_allocator.h"

namespace rillet {

SessionCore::SessionCore(std::shared_ptr<const SharedGraph> graph, SessionOptions options)
    : graph(std::move(graph)),
      options(std::move(options)),
      accelerator(dynamic_cast<Accelerator*>(this->options.device.get())),
      host_allocator(this->options.device->allocator({.on_host = true})),
      resources(this->options.resources ? this->options.resources : std::make_shared<Resources>()),
      compiler(*this->options.device, *resources, this->options.optimize) {}

void CompiledRequest::Run(std::span<const Tensor> feeds, std::span<Tensor> fetches,
                          const RunLimits& limits) {
  // Longer than any run, and far from overflowing the clock.
  constexpr std::chrono::milliseconds kLongestTimeout = std::chrono::years(100);
  RunControl control;
  if (limits.timeout.count() > 0)
    control.deadline = RunControl::Clock::now() + std::min(limits.timeout, kLongestTimeout);
  control.cancelled = limits.cancelled;
  control.profile = limits.profile;
  control.files = &core_.options.files;
  control.supplied = &paths_;
  control.feeds = feeds;
  Run(feeds, fetches, control);
}

void CompiledRequest::Run(std::span<const Tensor> feeds, std::span<Tensor> fetches,
                          RunControl& control) {
  Require(fetches.size() == request_.fetches.size(), "expected room for ", request_.fetches.size(),
          " fetch(es), but got ", fetches.size());
  const ForkGuard fork_guard;
  const ScopedFloatMode float_mode;
  const ScopedDefaultAllocator allocator(core_.host_allocator);
  control.CheckInterrupt();
  const std::shared_ptr<const Plan> plan = PlanFor(feeds, control);
  // It is given back only when an accelerator has finished with it.
  Plan::Lease state;
  const auto run = [&] {
    state = plan->Borrow();
    for (size_t i = 0; i < feeds.size(); ++i) {
      const bool bools = feeds[i].dtype() == DType::kBool;
      state->SetArg(static_cast<int>(i),
                    bools ? WithNormalBools(feeds[i].Borrow()) : feeds[i].Borrow());
    }
    WithStackRoom(kShallowWork, [&] { state->Run(control); });
    for (size_t i = 0; i < fetches.size(); ++i) fetches[i] = state->Take(static_cast<int>(i));
  };
  core_.accelerator != nullptr ? core_.accelerator->WithQueue(run) : run();
  state.reset();
  Workspaces::FreeStale();
  // The caller may write to a fetch, which must not reach a constant or a variable.
  for (Tensor& fetch : fetches) {
    if (!fetch.unique()) fetch = fetch.Clone();
  }
}

std::shared_ptr<const Plan> CompiledRequest::PlanFor(std::span<const Tensor> feeds,
                                                     const RunControl& control) {
  if (auto plan = FindPlan(feeds)) return plan;
  // Nested in the run's, so that folding a loop does not pause with the lock held.
  const ForkGuard fork_guard;
  constexpr std::chrono::milliseconds kPollInterval{5};
  std::unique_lock lock(compile_mutex_, std::defer_lock);
  // ThreadSanitizer knows waits by this clock only.
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kPollInterval))
    control.CheckInterrupt();
  if (auto plan = FindPlan(feeds)) return plan;
  const ScopedFloatMode float_mode;
  const ScopedDefaultAllocator allocator(core_.host_allocator);
  std::shared_ptr<const Plan> plan;
  WithStackRoom(kDeepWork, [&] { plan = Compile(feeds, control); });
  return plan;
}

std::shared_ptr<const Plan> CompiledRequest::FindPlan(std::span<const Tensor> feeds) {
  const std::scoped_lock lock(mutex_);
  return variables_.current() ? plans_.Find(feeds) : nullptr;
}

std::shared_ptr<const Plan> CompiledRequest::Compile(std::span<const Tensor> feeds,
                                                     const RunControl& control) {
  Require(feeds.size() == request_.feeds.size(), "expected ", request_.feeds.size(),
          " feed(s), but got ", feeds.size());
  const ModelContext& model = core_.compiler.model();
  const bool optimize = core_.options.optimize;
  std::vector<DType> dtypes;
  std::vector<Fact> facts;
  for (size_t i = 0; i < feeds.size(); ++i) {
    Require(feeds[i].valid(), "the feed for '", request_.feeds[i], "' holds no tensor");
    dtypes.push_back(feeds[i].dtype());
    facts.push_back({feeds[i].dtype()});
  }

  if (!lowered_ || !Accepts(*lowered_, feeds)) {
    std::shared_lock reading(core_.graph->mutex);
    Graph graph = Lower(core_.graph->source, request_, dtypes, /*promote_loops=*/optimize);
    reading.unlock();
    budget_ = {};
    budget_.AddConstants(graph);
    lowered_ = std::make_shared<Graph>(
        optimize ? Simplify(graph, facts, {}, model, budget_, control) : std::move(graph));
    folded_.reset();
  }
  if (!folded_ || !variables_.current()) {
    // An interrupted attempt has already told them.
    if (folded_) variables_.Retire();
    folded_.reset();
    FoldedVariables variables = optimize ? FoldedVariables(*lowered_) : FoldedVariables();
    auto folded = variables.empty() ? lowered_
                                    : std::make_shared<Graph>(Simplify(*lowered_, facts, variables,
                                                                       model, budget_, control));
    plans_.Reset(*folded);
    const std::scoped_lock lock(mutex_);
    std::swap(variables_, variables);
    folded_ = std::move(folded);
  }

  std::shared_ptr<const Graph> graph = folded_;
  if (optimize) {
    for (size_t i = 0; i < feeds.size(); ++i) facts[i].shape = feeds[i].shape();
    auto specialized =
        std::make_shared<Graph>(Simplify(*folded_, facts, variables_, model, budget_, control));
    if (core_.accelerator == nullptr) {
      FuseForCpu(*specialized, model.device.pool().threads());
      SplitBranches(*specialized, model.device.pool().threads());
      SealWeights(*specialized, SealedFor::kCpuKernels);
    } else {
      // Nothing is split among threads, since a queue takes work from one.
      FuseForGpu(*specialized);
      SealWeights(*specialized, SealedFor::kOtherDevices);
    }
    control.CheckInterrupt();
    graph = std::move(specialized);
  }
  if (core_.accelerator != nullptr)
    graph = std::make_shared<Graph>(Place(*graph, *core_.accelerator));
  std::shared_ptr<const Plan> plan = core_.compiler.Compile(std::move(graph));
  plans_.Add(plan);
  return plan;
}

}  // namespace rillet
