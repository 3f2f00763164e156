#pragma once

#include <memory>
#include <mutex>

#include "compiler/simplify/fold.h"
#include "compiler/simplify/variables.h"
#include "exec/plan.h"
#include "graph/resources.h"
#include "session/plan_cache.h"
#include "session/request_paths.h"
#include "session/session.h"

namespace rillet {

// What a session's requests share.
struct SessionCore {
  SessionCore(std::shared_ptr<const SharedGraph> graph, SessionOptions options);

  const std::shared_ptr<const SharedGraph> graph;
  const SessionOptions options;
  // The device, if it is one.
  Accelerator* const accelerator;
  Allocator& host_allocator;
  const std::shared_ptr<Resources> resources;
  const RegionCompiler compiler;
};

// A request's plans. The work is staged, so that each change redoes only what it must: lowering
// depends on the feeds' dtypes, folded weights on the variables' versions, and plans on shapes.
class CompiledRequest final : public Callable {
 public:
  CompiledRequest(SessionCore& core, Request request) : core_(core), request_(std::move(request)) {}

  void Run(std::span<const Tensor> feeds, std::span<Tensor> fetches,
           const RunLimits& limits) override;
  void Run(std::span<const Tensor> feeds, std::span<Tensor> fetches, RunControl& control);

  // Compiling, and waiting for another thread that compiles, stop when `control` is interrupted.
  std::shared_ptr<const Plan> PlanFor(std::span<const Tensor> feeds,
                                      const RunControl& control = {});

 private:
  std::shared_ptr<const Plan> FindPlan(std::span<const Tensor> feeds);
  std::shared_ptr<const Plan> Compile(std::span<const Tensor> feeds, const RunControl& control);

  SessionCore& core_;
  const Request request_;
  RequestPaths paths_{*core_.graph, request_};

  // Held while compiling, and guards the next three. Runs that have a plan never wait for it.
  std::timed_mutex compile_mutex_;
  FoldBudget budget_;
  std::shared_ptr<const Graph> lowered_;
  std::shared_ptr<const Graph> folded_;

  // Guards `variables_`; changing it takes both locks.
  std::mutex mutex_;
  FoldedVariables variables_;
  PlanCache plans_{*core_.options.device};
};

}  // namespace rillet
