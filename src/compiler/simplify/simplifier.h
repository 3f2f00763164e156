// The machinery of Simplify(), shared by simplify.cc and simplify_regions.cc.
#pragma once

#include <span>
#include <vector>

#include "compiler/simplify/control_tokens.h"
#include "compiler/simplify/fold.h"
#include "compiler/simplify/variables.h"

namespace rillet {

// Builds one simplified graph in a single forward walk.
class Simplifier {
 public:
  struct Context {
    const FoldedVariables& variables;
    const ModelContext& model;
    const RunControl& control;
    FoldBudget budget;
    // How many loops enclose the graph.
    int loop_depth = 0;
  };

  // In `kAlwaysLive` graphs, a result's gate can become a target instead of a control edge.
  enum class Results { kMayBeDead, kAlwaysLive };

  static Graph Run(const Graph& graph, std::span<const Fact> args, Results results,
                   Context& context);

 private:
  // What stands for an old node.
  struct Outcome {
    std::vector<Gated> outputs;
    // What to wait for in its place; see ControlOf().
    Node* gate = nullptr;
    bool waits_for_outputs = false;
  };

  // An old node, with what stands for its inputs and controls.
  struct Use {
    const Node& node;
    std::vector<Gated> inputs;
    std::vector<Node*> controls;
  };

  explicit Simplifier(Context& context) : context_(context) {}

  // Adds the nodes of `graph`, all behind `gate`. The outcome has its results and its targets.
  Outcome Inline(const Graph& graph, std::span<const Gated> args, Node* gate);
  Node* ControlOf(Outcome& outcome, const std::string& name);
  Outcome Visit(Use use);

  Outcome Dead(const Node& node);
  Outcome Constants(const Use& use, std::span<const Fact> facts);
  Outcome VisitPlain(const Use& use);
  std::optional<Outcome> VisitFoldedRead(const Use& use);
  Outcome VisitSwitch(const Use& use);
  Outcome VisitMerge(Use use);
  Outcome VisitLoop(const Use& use);
  Outcome VisitChoice(const Use& use);
  Outcome VisitFrame(Use use);

  // A copy of the node, with its inputs' gates among its controls; not yet in the graph.
  static Node Rewired(const Use& use);
  // Adds the node, infers its facts, and folds it if it can.
  Outcome Emit(Node node);
  // One gate for everything that the node waits for.
  Node* GateOf(const Use& use);
  void MaterializeInputs(Use& use);

  Context& context_;
  GatedGraph out_;
};

}  // namespace rillet
