// Finds out whether one node can run, from what little may be known of its inputs.
#pragma once

#include <memory>
#include <vector>

#include "graph/device.h"
#include "graph/graph.h"
#include "graph/resources.h"
#include "session/node_trial.h"

namespace rillet {

// It has state of its own, so no model notices it.
class NodeChecker {
 public:
  NodeChecker();

  // The facts of the node's outputs. It throws the error that every run with such inputs would
  // meet, if it can find one. The node must have no regions.
  std::vector<Fact> Check(const Node& node, std::vector<Fact> inputs);

 private:
  void Infer(Node& node);
  bool Fold(Node& node);

  const std::shared_ptr<Device> device_;
  Resources resources_;
  const ModelContext model_{*device_, resources_};
  NodeTrials trials_;
};

}  // namespace rillet
