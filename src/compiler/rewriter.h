#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "graph/graph.h"
#include "graph/kernel.h"

namespace rillet {

// What every pass may know.
struct PassContext {
  const ModelContext& model;
  // Some fused ops have kernels only for the CPU.
  bool for_gpu = false;
  // Whether the feeds' sizes are known, so that no later attempt will know more.
  bool bound = false;
};

// Edits one graph in place, and keeps track of who uses what. A node that only reads a value's
// shape does not count as its user: if the value goes, it is given another with the same sizes.
class Rewriter {
 public:
  Rewriter(Graph& graph, const PassContext& context);

  const PassContext& context() const { return context_; }

  // These visit the nodes that were there when the pass began, and are still used.
  void ForEach(absl::FunctionRef<void(Node&)> visit);
  void ForEachBackward(absl::FunctionRef<void(Node&)> visit);
  Node& node(int id) const { return *graph_.nodes()[id]; }

  // The nodes that take any of its outputs, once for each edge. Constants have none.
  std::span<Node* const> consumers(const Node* node) const { return uses_[node->id].consumers; }
  // Whether it may be merged into its consumers: only they use it, and only its first output.
  bool mergeable(const Node* node) const;
  // The consumer of a mergeable node that has just one edge; else null.
  Node* only_consumer(const Node* node) const {
    return consumers(node).size() == 1 && mergeable(node) ? consumers(node)[0] : nullptr;
  }

  // A new node, with its facts. It has the name and device of the first of `merged`, and waits for
  // whatever they all do.
  Value Add(std::span<Node* const> merged, std::string_view op, std::vector<Value> inputs,
            Attrs attrs = {});
  Value Add(Node& like, std::string_view op, std::vector<Value> inputs, Attrs attrs = {}) {
    return Add({{&like}}, op, std::move(inputs), std::move(attrs));
  }
  Value AddConstant(const Node& like, Fact constant);
  Value AddConstant(const Node& like, const Tensor& value) {
    return AddConstant(like, Fact::Of(value));
  }
  Value AddInts(const Node& like, std::span<const int64_t> values);
  // `shape` has as many elements. Its open sizes are read from the value or from `sized`, which
  // must have them between them unless there is just one.
  Value Reshaped(Value value, const Shape& shape, Value sized = {});
  // The value in the shape of `like`.
  Value Reshaped(Value value, Value like) { return Reshaped(value, *like.shape(), like); }

  // The users of `old` get `replacement`, whose facts must agree with its own. That waits for
  // whatever `old` did. What is then unused goes.
  void Replace(Value old, Value replacement);

  // Puts the graph in order. If that changed it, this must not be used again.
  bool Finish();

 private:
  struct Uses {
    absl::InlinedVector<Node*, 2> consumers;
    // As a control, a result or a target.
    int pins = 0;
    bool live = false;
    // What took its place, and so its position.
    Node* successor = nullptr;
  };

  void Link(Node& node);
  void DropIfUnused(Node& node);
  Node& Adopt(Node& added);

  Graph& graph_;
  const PassContext& context_;
  const int original_count_;
  std::vector<Uses> uses_;
  // Effects and checks that only an operand that has gone waited for, such as a reshape's sizes.
  std::vector<Node*> orphans_;
  bool changed_ = false;
};

}  // namespace rillet
