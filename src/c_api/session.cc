#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "c_api/buffer.h"
#include "c_api/graph.h"
#include "c_api/status.h"
#include "c_api/tensor.h"
#include "device/cpu_device.h"
#include "formats/config.h"
#include "formats/model_files.h"

using namespace rillet;
using namespace rillet::c_api;

namespace {

// The graph's side of one TF_SessionRun call.
struct Call {
  // Operations never move or change, so their addresses identify the request.
  using Key = absl::InlinedVector<uintptr_t, 24>;

  Key key() const {
    Key words = {inputs.size(), outputs.size()};
    for (const auto ends : {inputs, outputs}) {
      for (const TF_Output& end : ends) {
        words.push_back(reinterpret_cast<uintptr_t>(end.oper));
        words.push_back(end.index);
      }
    }
    for (const TF_Operation* target : targets) words.push_back(reinterpret_cast<uintptr_t>(target));
    return words;
  }

  std::span<const TF_Output> inputs;
  std::span<const TF_Output> outputs;
  std::span<const TF_Operation* const> targets;
};

template <class T>
std::span<T> Array(T* items, int count, const char* name) {
  Require(count >= 0, "the number of ", name, " is ", count);
  Require(count == 0 || items != nullptr, "the array of ", name, " is NULL");
  return {items, static_cast<size_t>(count)};
}

const std::string& NodeName(const GraphState& graph, const TF_Operation* operation,
                            const char* role, size_t position) {
  Require(operation != nullptr, "the operation of ", role, " ", position,
          " is NULL, which TF_GraphOperationByName returns for a name that the graph lacks");
  Require(operation->graph == &graph, "the operation of ", role, " ", position,
          " belongs to another graph");
  return operation->node->name;
}

std::vector<std::string> TensorNames(const GraphState& graph, std::span<const TF_Output> ends,
                                     const char* role) {
  std::vector<std::string> names;
  for (const TF_Output& end : ends) {
    const std::string& node = NodeName(graph, end.oper, role, names.size());
    const auto dtypes = OutputDTypes(*end.oper);
    if (end.index < 0 || (dtypes && std::cmp_greater_equal(end.index, dtypes->size()))) {
      Fail(Code::kOutOfRange, "node '", node, "' has no output ", end.index,
           dtypes ? absl::StrCat("; it has ", dtypes->size()) : "");
    }
    names.push_back(absl::StrCat(node, ":", end.index));
  }
  return names;
}

}  // namespace

struct TF_SessionOptions {
  SessionConfig config;
};

struct TF_Session {
  TF_Session(std::shared_ptr<const GraphState> state, const TF_SessionOptions* options,
             FilePolicy files)
      : graph(std::move(state)),
        config(options == nullptr ? SessionConfig() : options->config),
        session(graph, {.device = OpenCpuDevice({.threads = std::max(config.intra_op_threads, 0)}),
                        .files = std::move(files)}) {}

  std::shared_ptr<Callable> Find(const Call& call) {
    Call::Key key = call.key();
    {
      const std::lock_guard lock(mutex);
      if (const auto entry = callables.find(key); entry != callables.end()) return entry->second;
    }
    Request request{TensorNames(*graph, call.inputs, "input"),
                    TensorNames(*graph, call.outputs, "output")};
    for (const TF_Operation* target : call.targets) {
      request.targets.push_back(NodeName(*graph, target, "target", request.targets.size()));
    }
    std::shared_ptr<Callable> callable = session.Find(request);
    const std::lock_guard lock(mutex);
    // The session has a cache of its own behind this one, so starting over costs little.
    if (callables.size() == kMaxCallables) callables.clear();
    callables.emplace(std::move(key), callable);
    return callable;
  }

  RunLimits Limits(const TF_Buffer* run_options) const {
    int64_t timeout = 0;
    if (run_options != nullptr && run_options->length > 0) {
      timeout = ParseRunConfig(Bytes(run_options->data, run_options->length)).timeout_ms;
    }
    if (timeout <= 0) timeout = std::max<int64_t>(config.timeout_ms, 0);
    return {std::chrono::milliseconds(timeout), &closed};
  }

  static constexpr size_t kMaxCallables = 64;

  const std::shared_ptr<const GraphState> graph;
  const SessionConfig config;
  Session session;
  std::atomic<bool> closed = false;
  std::mutex mutex;
  absl::flat_hash_map<Call::Key, std::shared_ptr<Callable>> callables;
};

TF_SessionOptions* TF_NewSessionOptions() { return New<TF_SessionOptions>(); }

void TF_DeleteSessionOptions(TF_SessionOptions* options) { delete options; }

void TF_SetConfig(TF_SessionOptions* options, const void* config, size_t length,
                  TF_Status* status) {
  Report(status, [&] {
    NotNull(options, "the options argument").config = ParseSessionConfig(Bytes(config, length));
  });
}

TF_Session* TF_NewSession(TF_Graph* graph, const TF_SessionOptions* options, TF_Status* status) {
  return Report(status,
                [&] { return new TF_Session(NotNull(graph, "the graph").state, options, {}); });
}

TF_Session* TF_LoadSessionFromSavedModel(const TF_SessionOptions* options,
                                         const TF_Buffer* /*run_options*/, const char* folder,
                                         const char* const* tags, int num_tags, TF_Graph* graph,
                                         TF_Buffer* meta_graph_def, TF_Status* status) {
  return Report(status, [&] {
    const std::shared_ptr<GraphState>& state = NotNull(graph, "the graph").state;
    Require(meta_graph_def == nullptr || meta_graph_def->data == nullptr,
            "the buffer for the MetaGraphDef must be empty");
    ReadOptions read{.keep_meta_graph = meta_graph_def != nullptr};
    for (const char* tag : Array(tags, num_tags, "tags")) {
      read.tags.emplace_back(&NotNull(tag, "a tag"));
    }
    ModelFiles files = ReadModel(&NotNull(folder, "the folder"), read);

    state->Adopt(std::move(files.graph));
    try {
      auto session = std::make_unique<TF_Session>(state, options, FilePolicy{{files.folder}});
      session->session.Initialize(files);
      if (meta_graph_def != nullptr) Fill(*meta_graph_def, files.meta_graph);
      return session.release();
    } catch (...) {
      state->Clear();
      RethrowWithContext(absl::StrCat("cannot load '", folder, "'"));
    }
  });
}

void TF_CloseSession(TF_Session* session, TF_Status* status) {
  Report(status, [&] { NotNull(session, "the session").closed = true; });
}

void TF_DeleteSession(TF_Session* session, TF_Status* status) {
  Report(status, [&] { delete session; });
}

void TF_SessionRun(TF_Session* session, const TF_Buffer* run_options, const TF_Output* inputs,
                   TF_Tensor* const* input_values, int num_inputs, const TF_Output* outputs,
                   TF_Tensor** output_values, int num_outputs, const TF_Operation* const* targets,
                   int num_targets, TF_Buffer* /*run_metadata*/, TF_Status* status) {
  Report(status, [&] {
    const std::span results = Array(output_values, num_outputs, "output values");
    std::ranges::fill(results, nullptr);
    if (NotNull(session, "the session").closed) Fail(Code::kCancelled, "the session is closed");
    const std::shared_ptr<Callable> callable =
        session->Find({Array(inputs, num_inputs, "inputs"), Array(outputs, num_outputs, "outputs"),
                       Array(targets, num_targets, "targets")});

    constexpr size_t kInline = 8;
    absl::InlinedVector<Tensor, kInline> feeds;
    for (const TF_Tensor* value : Array(input_values, num_inputs, "input values")) {
      Require(value != nullptr, "the tensor of input ", feeds.size(), " is NULL");
      feeds.push_back(Unwrap(*value));
    }
    absl::InlinedVector<Tensor, kInline> fetches(results.size());
    callable->Run(feeds, fetches, session->Limits(run_options));
    try {
      for (size_t index = 0; index < results.size(); ++index) {
        results[index] = Wrap(std::move(fetches[index]));
      }
    } catch (...) {
      for (TF_Tensor*& result : results) delete std::exchange(result, nullptr);
      throw;
    }
  });
}
