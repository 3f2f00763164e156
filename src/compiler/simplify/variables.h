// Treating variables as constants, for as long as they do not change.
#pragma once

#include <memory>
#include <vector>

#include "base/hash_table.h"
#include "graph/graph.h"
#include "tensor/variable.h"

namespace rillet {

// The values, at one moment, of the variables that a graph only reads.
class FoldedVariables {
 public:
  FoldedVariables() = default;
  // `graph` must be simplified, so that its handles are constants.
  explicit FoldedVariables(const Graph& graph);

  bool empty() const { return versions_.empty(); }
  int64_t bytes() const { return bytes_; }
  // Null if the variable is not folded.
  const Constant* Find(const Tensor& handle) const;

  // Whether none has changed since.
  bool IsCurrent() {
    const uint64_t changes = Variable::changes();
    if (changes == changes_when_checked_) return true;
    for (const auto& [variable, version] : versions_) {
      if (variable->version() != version) return false;
    }
    changes_when_checked_ = changes;
    return true;
  }
  // Tells the changed ones that they have cost a plan.
  void Retire() const;
  // Call it for each run. Returns whether variables that changed too often to be folded have now
  // stayed as they are for so long that folding should be tried again.
  bool CountRun();

 private:
  std::vector<std::pair<std::shared_ptr<Variable>, uint64_t>> versions_;
  uint64_t changes_when_checked_ = 0;
  // Those that were left out, as they were `quiet_runs_` runs ago.
  std::vector<std::pair<std::shared_ptr<Variable>, uint64_t>> restless_;
  int quiet_runs_ = 0;
  HashMap<const Object*, Constant> values_;
  int64_t bytes_ = 0;
};

}  // namespace rillet
