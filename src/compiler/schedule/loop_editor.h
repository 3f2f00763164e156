#pragma once

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace rillet {

// Copies of a loop's regions, to change and then put back.
class LoopEditor {
 public:
  explicit LoopEditor(Node& loop);

  Node& loop() const { return loop_; }
  Graph& condition() { return condition_; }
  Graph& body() { return body_; }

  // What the loop is given for a value of its body, if that is the same in every pass; else null.
  Value Invariant(Value inner) const;
  // Makes a node of the body take step `index` of `sequence`, which is outside the loop.
  void BecomeStep(Node& node, Value sequence, Value index);
  // Puts the regions back, and drops the invariant inputs that they no longer use.
  void Commit();

 private:
  Node& loop_;
  Graph condition_;
  Graph body_;
};

// Appends a node with one output of this fixed shape, under the name and on the device of `like`.
Value AddLike(Graph& graph, const Node& like, std::string_view op, std::vector<Value> inputs,
              Attrs attrs, const Shape& shape);
Value AddInts(Graph& graph, const Node& like, const Shape& values);
Value Reshaped(Graph& graph, Value value, const Shape& shape);
// The node becomes a copy of a new one, and keeps its place, its users and what it waits for.
void Overwrite(Node& node, Value added);

// Calls `edit` for each loop of the graph, and commits the changes of those for which it returns
// true. It may append nodes to the graph.
void EditLoops(Graph& graph, absl::FunctionRef<bool(LoopEditor&)> edit);

}  // namespace rillet
