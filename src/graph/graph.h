// The form that passes work on: acyclic, with calls inlined and loops and branches as regions.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attr.h"
#include "graph/fact.h"

namespace rillet {

class Graph;
struct Node;
struct OpDef;

// One output of a node.
struct Value {
  const Fact& fact() const;
  DType dtype() const { return fact().dtype; }
  const PartialShape& shape() const { return fact().shape; }
  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;

  Node* node = nullptr;
  int index = 0;
};

struct Node {
  bool Is(std::string_view op_name) const;
  bool IsOneOf(std::initializer_list<std::string_view> op_names) const;
  Value output(int index = 0) { return {this, index}; }

  std::string name;
  const OpDef* op = nullptr;
  Attrs attrs;
  std::vector<Value> inputs;
  // Nodes that must run first. If one is dead, so is this node.
  std::vector<Node*> controls;
  std::vector<Fact> outputs;
  // A loop's condition and body, or the branches of a choice. Shared between copies of a graph.
  std::vector<std::shared_ptr<const Graph>> regions;
  // The device that the model asked for. It is a wish, not a demand.
  std::string device;
  // Its position in the graph.
  int id = 0;
};

inline const Fact& Value::fact() const { return node->outputs[index]; }

// Nodes stand in the order in which they run, each after all that it depends on. A graph that is
// shared never changes.
class Graph {
 public:
  // Appends a node as it is.
  Node& Append(Node node);
  // Appends a node, inferring its type attributes and its outputs' dtypes.
  Node& Add(std::string name, std::string_view op, std::vector<Value> inputs, Attrs attrs = {});
  Value AddConstant(std::string name, const Tensor& value);
  Value AddConstant(std::string name, Fact constant);
  // Appends the next argument.
  Value AddArg(std::string name, Fact fact);

  // Removes the nodes that no result or target needs. Arguments stay.
  void Prune();
  // Keeps just these nodes, in this order.
  void Keep(const std::vector<Node*>& order);

  const std::vector<std::unique_ptr<Node>>& nodes() const { return nodes_; }

  std::vector<Node*> args;
  std::vector<Value> results;
  // Run for their effects.
  std::vector<Node*> targets;

 private:
  std::vector<std::unique_ptr<Node>> nodes_;
};

// The ops of AddArg() and AddConstant(), whose outputs their facts describe.
inline constexpr const char* kArgOp = "_RilletArg";
inline constexpr const char* kConstantOp = "_RilletConstant";

// For example "node 'dense/MatMul' (MatMul)".
std::string Describe(const Node& node);

}  // namespace rillet
