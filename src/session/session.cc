#include "session/session.h"

#include <algorithm>
#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "formats/model_files.h"
#include "graph/op.h"
#include "passes/lower.h"
#include "session/compiled_request.h"

namespace rillet {
namespace {

constexpr size_t kMaxRequests = 64;

// Runs one of a model's start-up ops. Its paths come from the model's files and not from the
// caller, so feeding them grants no access.
void RunStartUpOp(SessionCore& core, const std::string& op,
                  std::span<const std::pair<std::string, std::string>> paths,
                  const FilePolicy& files) {
  Request request{.targets = {op}};
  std::vector<Tensor> feeds;
  for (const auto& [tensor, path] : paths) {
    request.feeds.push_back(tensor);
    feeds.push_back(Tensor::Scalar(path));
  }
  RunControl control;
  control.files = &files;
  CompiledRequest(core, std::move(request)).Run(feeds, {}, control);
}

}  // namespace

struct Session::State {
  State(std::shared_ptr<const SharedGraph> graph, SessionOptions options)
      : core(std::move(graph), std::move(options)) {}

  std::shared_ptr<CompiledRequest> Find(const Request& request) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(requests, request, &Entry::first);
    if (found != requests.end()) {
      std::rotate(requests.begin(), found, found + 1);
    } else {
      if (requests.size() == kMaxRequests) requests.pop_back();
      requests.emplace(requests.begin(), request, std::make_shared<CompiledRequest>(core, request));
    }
    return requests.front().second;
  }

  using Entry = std::pair<Request, std::shared_ptr<CompiledRequest>>;

  SessionCore core;
  std::mutex mutex;
  // The most recently used comes first.
  std::vector<Entry> requests;
};

Session::Session(std::shared_ptr<const SharedGraph> graph, SessionOptions options)
    : state_(std::make_unique<State>(std::move(graph), std::move(options))) {}

Session::~Session() = default;

void Session::Initialize(const ModelFiles& files) {
  FilePolicy policy = state_->core.options.files;
  policy.readable_folders.push_back(files.folder);
  if (!files.restore_op.empty()) {
    FilePolicy restoring = policy;
    restoring.readable_folders.push_back(std::filesystem::absolute(files.checkpoint).parent_path());
    auto paths = files.assets;
    paths.emplace_back(files.filename_tensor, files.checkpoint);
    RunStartUpOp(state_->core, files.restore_op, paths, restoring);
  }
  if (!files.init_op.empty()) RunStartUpOp(state_->core, files.init_op, files.assets, policy);
}

std::shared_ptr<Callable> Session::Find(const Request& request) { return state_->Find(request); }

std::vector<Tensor> Session::Run(const Request& request, std::span<const Tensor> feeds,
                                 const RunLimits& limits) {
  std::vector<Tensor> fetches(request.fetches.size());
  Find(request)->Run(feeds, fetches, limits);
  return fetches;
}

std::vector<std::string> Session::MissingOps(const Request& request) const {
  const SharedGraph& graph = *state_->core.graph;
  const std::shared_lock lock(graph.mutex);
  return rillet::MissingOps(graph.source, request);
}

std::vector<std::string> Session::DescribePlan(const Request& request,
                                               std::span<const Tensor> feeds) {
  const std::shared_ptr<const Plan> plan = state_->Find(request)->PlanFor(feeds);
  std::vector<std::string> lines;
  lines.reserve(plan->steps().size());
  for (const Step& step : plan->steps())
    lines.push_back(absl::StrCat(step.node->op->name, " ", step.node->name));
  return lines;
}

std::vector<BufferLife> Session::ArenaBuffers(const Request& request,
                                              std::span<const Tensor> feeds) {
  return state_->Find(request)->PlanFor(feeds)->buffers();
}

}  // namespace rillet
