#include "c_api/graph.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "c_api/buffer.h"
#include "c_api/status.h"
#include "formats/model_files.h"
#include "session/model_graph.h"

struct TF_ImportGraphDefOptions {
  // Empty, or ending in '/'.
  std::string prefix;
};

namespace rillet::c_api {
namespace {

bool SameNode(const NodeDef& a, const NodeDef& b) {
  return a.name == b.name && a.op == b.op && a.inputs == b.inputs && a.attrs == b.attrs;
}

bool SameArg(const FunctionDef::Arg& a, const FunctionDef::Arg& b) {
  return a.name == b.name && a.dtype == b.dtype;
}

bool SameFunction(const FunctionDef& a, const FunctionDef& b) {
  return std::ranges::equal(a.inputs, b.inputs, SameArg) && a.returns == b.returns &&
         a.control_returns == b.control_returns && std::ranges::equal(a.nodes, b.nodes, SameNode);
}

NodeDef WithPrefix(NodeDef node, std::string_view prefix) {
  node.name.insert(0, prefix);
  for (std::string& input : node.inputs) input.insert(input.starts_with('^') ? 1 : 0, prefix);
  // Two imports of one loop must not share a frame.
  if (const Attr* frame = node.attrs.Find("frame_name")) {
    node.attrs.Set("frame_name", absl::StrCat(prefix, frame->AsString()));
  }
  return node;
}

}  // namespace

void GraphState::Adopt(SourceGraph loaded) {
  const std::unique_lock lock(mutex);
  Require(operations.empty(), "the graph must be empty, but has ", operations.size(), " nodes");
  source = std::move(loaded);
  AddOperations();
}

void GraphState::Import(SourceGraph imported, std::string_view prefix) {
  std::vector<NodeDef> nodes;
  nodes.reserve(imported.nodes.size());
  for (const NodeDef& node : imported.nodes) {
    for (const std::string& input : node.inputs) {
      Require(imported.nodes.Find(TensorName::Parse(input).node) != nullptr, "node '", node.name,
              "' has the input '", input, "', which the GraphDef does not hold");
    }
    nodes.push_back(WithPrefix(node, prefix));
  }

  const std::unique_lock lock(mutex);
  for (const NodeDef& node : nodes) {
    Require(source.nodes.Find(node.name) == nullptr, "the graph already has a node named '",
            node.name, "'; import under a prefix");
  }
  for (const auto& [name, function] : imported.functions) {
    const auto present = source.functions.find(name);
    Require(present == source.functions.end() || SameFunction(present->second, function),
            "the graph already has a different function named '", name, "'");
  }
  source.producer =
      operations.empty() ? imported.producer : std::min(source.producer, imported.producer);
  source.functions.merge(imported.functions);
  for (NodeDef& node : nodes) source.nodes.Add(std::move(node));
  AddOperations();
}

void GraphState::Clear() {
  const std::unique_lock lock(mutex);
  by_name.clear();
  operations.clear();
  source = {};
}

void GraphState::AddOperations() {
  for (size_t index = operations.size(); index < source.nodes.size(); ++index) {
    operations.push_back({&source.nodes[index], this});
    by_name.emplace(source.nodes[index].name, &operations.back());
  }
}

std::optional<std::vector<DType>> OutputDTypes(const TF_Operation& operation) {
  const std::shared_lock lock(operation.graph->mutex);
  return OutputDTypes(operation.graph->source, *operation.node);
}

}  // namespace rillet::c_api

using namespace rillet;
using namespace rillet::c_api;

TF_Graph* TF_NewGraph() { return New<TF_Graph>(); }

void TF_DeleteGraph(TF_Graph* graph) { delete graph; }

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() { return New<TF_ImportGraphDefOptions>(); }

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* options) { delete options; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* options, const char* prefix) {
  Report(nullptr, [&] {
    std::string& text = NotNull(options, "options").prefix;
    text = prefix == nullptr ? "" : prefix;
    if (!text.empty() && !text.ends_with('/')) text += '/';
  });
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Report(status, [&] {
    GraphState& state = *NotNull(graph, "the graph").state;
    const TF_Buffer& buffer = NotNull(graph_def, "the GraphDef buffer");
    const std::string_view bytes = Bytes(buffer.data, buffer.length);
    Result<SourceGraph> imported = Guard([&] { return ParseGraphDef(bytes); });
    // Clients expect this code for bytes that are no GraphDef.
    Require(imported.status().code() != Code::kDataLoss, imported.status().message());
    state.Import(std::move(imported).value(), options == nullptr ? "" : options->prefix);
  });
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* name) {
  if (graph == nullptr || name == nullptr) return nullptr;
  const std::shared_lock lock(graph->state->mutex);
  const auto entry = graph->state->by_name.find(name);
  return entry == graph->state->by_name.end() ? nullptr : entry->second;
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* position) {
  if (graph == nullptr || position == nullptr) return nullptr;
  const std::shared_lock lock(graph->state->mutex);
  auto& operations = graph->state->operations;
  return *position < operations.size() ? &operations[(*position)++] : nullptr;
}

const char* TF_OperationName(TF_Operation* operation) {
  return operation == nullptr ? "" : operation->node->name.c_str();
}

const char* TF_OperationOpType(TF_Operation* operation) {
  return operation == nullptr ? "" : operation->node->op.c_str();
}

int TF_OperationNumOutputs(TF_Operation* operation) {
  return Report(nullptr, [&] {
    return static_cast<int>(OutputDTypes(NotNull(operation, "the operation")).value().size());
  });
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(Report(nullptr, [&] {
    return OutputDTypes(NotNull(output.oper, "the operation")).value().at(output.index);
  }));
}
