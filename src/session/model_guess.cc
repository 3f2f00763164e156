// Guesses the inputs and outputs of a graph that declares none.
#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "formats/model_files.h"
#include "session/model_graph.h"

namespace rillet {
namespace {

// For each node, its neighbours in one direction.
using Edges = std::vector<std::vector<size_t>>;
using NodeSet = std::vector<bool>;

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool IsOptimizer(const NodeDef& node) {
  return StartsWithAny(node.op, {"Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"});
}

// Part of what TensorFlow adds to a graph to save, initialise, log or train it.
bool IsHousekeeping(const NodeDef& node) {
  if (IsOptimizer(node) || absl::StrContains(node.op, "Summary") ||
      StartsWithAny(node.op, {"Save", "Restore", "IsVariableInitialized", "VarIsInitialized"})) {
    return true;
  }
  const std::string_view scopes = std::string_view(node.name).substr(0, node.name.rfind('/') + 1);
  for (const std::string_view scope : absl::StrSplit(scopes, '/')) {
    if (scope == "gradients" || StartsWithAny(scope, {"gradients_", "gradient_tape"})) return true;
  }
  return node.name == "saver_filename";
}

// Left unused by a branch, a loop or an update, rather than made for a caller.
bool IsByproduct(const NodeDef& node) {
  return StartsWithAny(node.op, {"Assign", "Switch", "RefSwitch", "Enter", "Exit", "TensorArray",
                                 "InitializeTable", "LookupTableImport", "Queue", "NoOp", "Const",
                                 "Placeholder"}) ||
         IsVariable(node);
}

class Guesser {
 public:
  explicit Guesser(const SourceGraph& graph)
      : graph_(graph), producers_(size()), consumers_(size()), controls_(size()) {
    absl::flat_hash_map<std::string_view, size_t> ids;
    for (size_t id = 0; id < size(); ++id) ids.emplace(node(id).name, id);
    for (size_t id = 0; id < size(); ++id) {
      for (const std::string& input : node(id).inputs) {
        const TensorName name = TensorName::Parse(input);
        const auto producer = ids.find(name.node);
        if (producer == ids.end()) continue;
        if (name.index == TensorName::kControl) {
          controls_[producer->second].push_back(id);
        } else {
          producers_[id].push_back(producer->second);
          consumers_[producer->second].push_back(id);
        }
      }
    }
    ignored_ = Where([&](size_t id) { return IsHousekeeping(node(id)); });
    IgnoreDependents();
    IgnoreLoss();
  }

  Signature Guess() const {
    NodeSet outputs = Where([&](size_t id) { return IsLooseEnd(id); });
    const NodeSet fed = Spread(Where([&](size_t id) { return MustBeFed(node(id)); }), consumers_);
    const NodeSet fed_outputs = Where([&](size_t id) { return outputs[id] && fed[id]; });
    if (Any(fed_outputs)) outputs = fed_outputs;

    Signature signature{.name = "likely"};
    const NodeSet needed = Spread(outputs, producers_);
    std::vector<TensorSpec> optional_inputs;
    for (size_t id = 0; id < size(); ++id) {
      if (needed[id] && (MustBeFed(node(id)) || node(id).op == "PlaceholderWithDefault")) {
        auto& inputs = MustBeFed(node(id)) ? signature.inputs : optional_inputs;
        for (TensorSpec& spec : DescribeOutputs(graph_, node(id)))
          inputs.push_back(std::move(spec));
      }
      if (!outputs[id]) continue;
      for (TensorSpec& spec : DescribeOutputs(graph_, node(id))) {
        if (spec.dtype == DType::kResource || spec.dtype == DType::kVariant) continue;
        signature.outputs.push_back(std::move(spec));
      }
    }
    if (signature.inputs.empty()) signature.inputs = std::move(optional_inputs);
    for (auto* specs : {&signature.inputs, &signature.outputs}) {
      std::ranges::sort(*specs, {}, &TensorSpec::key);
    }
    return signature;
  }

 private:
  size_t size() const { return graph_.nodes.size(); }
  const NodeDef& node(size_t id) const { return graph_.nodes[id]; }
  static bool Any(const NodeSet& set) { return std::ranges::find(set, true) != set.end(); }

  template <class Predicate>
  NodeSet Where(Predicate holds) const {
    NodeSet set(size());
    for (size_t id = 0; id < size(); ++id) set[id] = holds(id);
    return set;
  }

  // Adds all that can be reached without entering an ignored node.
  NodeSet Spread(NodeSet set, const Edges& edges) const {
    std::vector<size_t> pending;
    for (size_t id = 0; id < size(); ++id) {
      if (set[id]) pending.push_back(id);
    }
    while (!pending.empty()) {
      const size_t id = pending.back();
      pending.pop_back();
      for (const size_t next : edges[id]) {
        if (set[next] || ignored_[next]) continue;
        set[next] = true;
        pending.push_back(next);
      }
    }
    return set;
  }

  void IgnoreDependents() { ignored_ = Spread(ignored_, consumers_); }

  bool IsWeight(size_t id) const {
    const bool reads = node(id).op == "Identity" || node(id).op == "ReadVariableOp";
    return IsVariable(node(reads && !producers_[id].empty() ? producers_[id][0] : id));
  }

  // In a graph that trains, labels are the placeholders that never go on to meet a weight. All
  // that depends on them is loss or metrics.
  void IgnoreLoss() {
    if (std::ranges::none_of(graph_.nodes, IsOptimizer)) return;
    const NodeSet weighted = Where([&](size_t id) {
      return !ignored_[id] &&
             std::ranges::any_of(producers_[id], [&](size_t input) { return IsWeight(input); });
    });
    const NodeSet features = Spread(weighted, producers_);
    if (!Any(Where([&](size_t id) { return features[id] && MustBeFed(node(id)); }))) return;
    ignored_ =
        Where([&](size_t id) { return ignored_[id] || (MustBeFed(node(id)) && !features[id]); });
    IgnoreDependents();
  }

  bool IsLooseEnd(size_t id) const {
    if (ignored_[id] || IsByproduct(node(id)) || IsWeight(id)) return false;
    const bool pivot = node(id).op == "Identity" && !producers_[id].empty() &&
                       node(producers_[id][0]).op == "Switch";
    const auto is_ignored = [&](size_t user) { return ignored_[user]; };
    // A shape that only the loss or a gradient reads is their helper.
    const bool helper = node(id).op.starts_with("Shape") && !consumers_[id].empty();
    return !pivot && !helper && std::ranges::all_of(consumers_[id], is_ignored) &&
           std::ranges::all_of(controls_[id], is_ignored);
  }

  const SourceGraph& graph_;
  Edges producers_;
  Edges consumers_;
  // The nodes that wait for each node.
  Edges controls_;
  NodeSet ignored_;
};

}  // namespace

std::vector<Signature> SignaturesOf(const ModelFiles& files) {
  if (!files.signatures.empty()) return files.signatures;
  Signature guess = Guesser(files.graph).Guess();
  if (guess.outputs.empty()) return {};
  return {std::move(guess)};
}

}  // namespace rillet
