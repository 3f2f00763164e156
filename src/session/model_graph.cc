#include "session/model_graph.h"

#include "base/dispatch.h"
#include "base/error.h"
#include "graph/op.h"

namespace rillet {

std::optional<std::vector<DType>> OutputDTypes(const SourceGraph& graph, const NodeDef& node) {
  std::vector<DType> dtypes;
  if (const auto function = graph.functions.find(node.op); function != graph.functions.end()) {
    for (const FunctionDef::Arg& output : function->second.outputs) dtypes.push_back(output.dtype);
    return dtypes;
  }
  const OpDef* op = FindOp(node.op);
  if (op == nullptr && !ReadsPipeline(node)) return std::nullopt;
  const Status status = Guard([&] {
    if (op == nullptr) {
      const bool iterator = node.attrs.Find("output_types") != nullptr;
      dtypes = node.attrs[iterator ? "output_types" : "component_types"].AsTypes();
      return;
    }
    Attrs attrs = node.attrs;
    op->CompleteAttrs(attrs);
    for (const Port& port : op->OutputPorts(attrs)) dtypes.push_back(port.dtype);
  });
  if (!status.ok()) return std::nullopt;
  return dtypes;
}

std::vector<TensorSpec> DescribeOutputs(const SourceGraph& graph, const NodeDef& node) {
  const Attr* shape = node.op.starts_with("Placeholder") ? node.attrs.Find("shape") : nullptr;
  std::vector<TensorSpec> specs;
  for (const DType dtype : OutputDTypes(graph, node).value_or(std::vector{DType::kInvalid})) {
    const std::string tensor = absl::StrCat(node.name, ":", specs.size());
    specs.push_back({specs.empty() ? node.name : tensor, tensor, dtype});
    if (shape != nullptr && shape->kind() == Attr::Kind::kShape) {
      specs.back().shape = shape->AsShape();
    }
  }
  return specs;
}

void RequireKnownDType(const TensorSpec& input) try {
  if (input.dtype != DType::kInvalid && DTypeSize(input.dtype) == 0)
    FailUnsupportedDType(input.dtype);
} catch (const Error&) {
  RethrowWithContext(absl::StrCat("input '", input.key, "'"));
}

bool MustBeFed(const NodeDef& node) {
  return node.op == "Placeholder" || node.op == "PlaceholderV2";
}

bool ReadsPipeline(const NodeDef& node) {
  return node.op == "IteratorGetNext" || node.op == "IteratorGetNextSync" ||
         node.op.starts_with("QueueDequeue");
}

bool IsVariable(const NodeDef& node) {
  return node.op == "VarHandleOp" || node.op == "VariableV2" || node.op == "Variable";
}

}  // namespace rillet
