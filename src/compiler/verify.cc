#include "compiler/verify.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/infer.h"
#include "graph/op.h"

namespace rillet {
namespace {

void Check(bool holds, const Node& node, std::string_view what) {
  if (!holds) Fail(Code::kInternal, Describe(node), " ", what);
}

void VerifyDTypes(const Node& node) {
  const std::vector<Port> ports = node.op->InputPorts(node.attrs);
  Check(ports.size() == node.inputs.size(), node, "has the wrong number of inputs");
  for (size_t i = 0; i < ports.size(); ++i) {
    // A ref is a handle by now, also where it is only passed on.
    const DType given = node.inputs[i].dtype();
    Check(given == ports[i].dtype || given == DType::kResource, node,
          "has an input of another dtype");
  }
}

void VerifyFacts(const Node& node, const ModelContext& model) {
  Node fresh = node;
  if (!InferFacts(fresh, model)) return;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Check(Compatible(fresh.outputs[i].shape, node.outputs[i].shape), node,
          "does not give the shape that it is said to");
  }
}

}  // namespace

void Verify(const Graph& graph, const ModelContext& model) {
  const auto& nodes = graph.nodes();
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = *nodes[id];
    const auto is_earlier = [&](const Node* source) {
      return source->id < node.id && nodes[source->id].get() == source;
    };
    Check(std::cmp_equal(node.id, id), node, "has the wrong number");
    Check(std::ranges::all_of(node.inputs, is_earlier, &Value::node) &&
              std::ranges::all_of(node.controls, is_earlier),
          node, "comes before something that it needs");
    if (node.op->prepare == nullptr) continue;
    VerifyDTypes(node);
    VerifyFacts(node, model);
  }
}

}  // namespace rillet
