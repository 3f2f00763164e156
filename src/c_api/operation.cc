// An operation's inputs, outputs and edges.
#include <algorithm>

#include "c_api/draft.h"
#include "c_api/graph.h"
#include "c_api/status.h"
#include "graph/op.h"
#include "session/model_graph.h"

using namespace rillet;
using namespace rillet::c_api;

namespace {

GraphState& GraphOf(const TF_Operation* operation) {
  return *NotNull(operation, "the operation").graph;
}

// Also checks the index, if the op is known.
bool IsRef(const TF_Operation& operation, Side side, int index) {
  const NodeDef& node = *operation.node;
  const OpDef* op = operation.graph->OpOf(node);
  if (op == nullptr) return false;
  const std::vector<Port> ports = PortsOf(*op, AllAttrs(node), side);
  Require(index >= 0 && std::cmp_less(index, ports.size()), "node '", node.name, "' has no ",
          side == Side::kInputs ? "input " : "output ", index);
  return ports[index].arg->ref;
}

int TypeNumber(DType dtype, bool ref) { return static_cast<int>(dtype) + (ref ? kRefOffset : 0); }

TF_Output SourceOf(TF_Input input) {
  const NodeDef& node = NodeOf(input.oper);
  const std::span inputs = DataInputs(node);
  Require(input.index >= 0 && std::cmp_less(input.index, inputs.size()), "node '", node.name,
          "' has no input ", input.index);
  return input.oper->graph->Resolve(inputs[input.index]);
}

size_t ListLength(const TF_Operation* operation, Side side, const char* argument) {
  const GraphState& graph = GraphOf(operation);
  const Shared lock(graph.mutex);
  const NodeDef& node = *operation->node;
  return ArgumentLength(graph.source.functions, node.op, AllAttrs(node), side, argument);
}

// The consumers of one output or, with index -1, the operations that wait for this one.
std::vector<TF_Input> Consumers(TF_Output output) {
  GraphState& graph = GraphOf(output.oper);
  const Exclusive lock(graph.mutex);
  std::vector<TF_Input> consumers;
  for (const GraphState::Use& use : graph.UsesOf(*output.oper)) {
    if (use.output == output.index) consumers.push_back(use.consumer);
  }
  return consumers;
}

std::vector<TF_Operation*> ControlOutputs(TF_Operation* operation) {
  std::vector<TF_Operation*> outputs;
  for (const TF_Input& consumer : Consumers({operation, TensorName::kControl})) {
    outputs.push_back(consumer.oper);
  }
  return outputs;
}

std::vector<TF_Operation*> ControlInputs(const TF_Operation* operation) {
  const GraphState& graph = GraphOf(operation);
  const Shared lock(graph.mutex);
  std::vector<TF_Operation*> inputs;
  for (const std::string& input : operation->node->inputs) {
    if (input.starts_with('^')) inputs.push_back(graph.Resolve(input).oper);
  }
  return inputs;
}

template <class T>
int CopyOut(const std::vector<T>& items, T* results, int room) {
  const auto count = static_cast<int>(items.size());
  const std::span written = Array(results, std::min(count, room), "results");
  std::copy_n(items.begin(), written.size(), written.begin());
  return count;
}

}  // namespace

const char* TF_OperationName(TF_Operation* operation) {
  return operation == nullptr ? "" : operation->node->name.c_str();
}

const char* TF_OperationOpType(TF_Operation* operation) {
  return operation == nullptr ? "" : operation->node->op.c_str();
}

const char* TF_OperationDevice(TF_Operation* operation) {
  return operation == nullptr ? "" : operation->node->device.c_str();
}

int TF_OperationNumOutputs(TF_Operation* operation) {
  return Report(nullptr, [&] {
    const GraphState& graph = GraphOf(operation);
    const Shared lock(graph.mutex);
    const auto dtypes = OutputDTypes(graph.source, *operation->node);
    return dtypes ? static_cast<int>(dtypes->size()) : 0;
  });
}

TF_DataType TF_OperationOutputType(TF_Output output) {
  return static_cast<TF_DataType>(Report(nullptr, [&] {
    const GraphState& graph = GraphOf(output.oper);
    const Shared lock(graph.mutex);
    return TypeNumber(graph.DTypeOf(output), IsRef(*output.oper, Side::kOutputs, output.index));
  }));
}

int TF_OperationNumInputs(TF_Operation* operation) {
  return Report(nullptr, [&] { return static_cast<int>(DataInputs(NodeOf(operation)).size()); });
}

TF_DataType TF_OperationInputType(TF_Input input) {
  return static_cast<TF_DataType>(Report(nullptr, [&] {
    const GraphState& graph = GraphOf(input.oper);
    const Shared lock(graph.mutex);
    return TypeNumber(graph.DTypeOf(SourceOf(input)),
                      IsRef(*input.oper, Side::kInputs, input.index));
  }));
}

int TF_OperationOutputListLength(TF_Operation* operation, const char* argument, TF_Status* status) {
  return ReportCount(status, [&] { return ListLength(operation, Side::kOutputs, argument); });
}

int TF_OperationInputListLength(TF_Operation* operation, const char* argument, TF_Status* status) {
  return ReportCount(status, [&] { return ListLength(operation, Side::kInputs, argument); });
}

TF_Output TF_OperationInput(TF_Input input) {
  return Report(nullptr, [&] {
    const Shared lock(GraphOf(input.oper).mutex);
    return SourceOf(input);
  });
}

void TF_OperationAllInputs(TF_Operation* operation, TF_Output* inputs, int room) {
  Report(nullptr, [&] {
    const GraphState& graph = GraphOf(operation);
    const Shared lock(graph.mutex);
    std::vector<TF_Output> sources;
    for (const std::string& input : DataInputs(*operation->node)) {
      sources.push_back(graph.Resolve(input));
    }
    CopyOut(sources, inputs, room);
  });
}

int TF_OperationOutputNumConsumers(TF_Output output) {
  return Report(nullptr, [&] { return static_cast<int>(Consumers(output).size()); });
}

int TF_OperationOutputConsumers(TF_Output output, TF_Input* consumers, int room) {
  return Report(nullptr, [&] { return CopyOut(Consumers(output), consumers, room); });
}

int TF_OperationNumControlInputs(TF_Operation* operation) {
  return Report(nullptr, [&] { return static_cast<int>(ControlInputs(operation).size()); });
}

int TF_OperationGetControlInputs(TF_Operation* operation, TF_Operation** inputs, int room) {
  return Report(nullptr, [&] { return CopyOut(ControlInputs(operation), inputs, room); });
}

int TF_OperationNumControlOutputs(TF_Operation* operation) {
  return Report(nullptr, [&] { return static_cast<int>(ControlOutputs(operation).size()); });
}

int TF_OperationGetControlOutputs(TF_Operation* operation, TF_Operation** outputs, int room) {
  return Report(nullptr, [&] { return CopyOut(ControlOutputs(operation), outputs, room); });
}
