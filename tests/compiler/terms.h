// Formulas that are computed as they are written down, for several sets of feeds. So a random
// generator can look at real shapes, and learns at once if an op refuses its inputs.
#pragma once

#include <map>
#include <memory>

#include "tests/compiler/trial.h"

namespace rillet {

struct Formula;
using Term = std::shared_ptr<const Formula>;
using Terms = std::vector<Term>;

struct Formula {
  static constexpr int kRuns = 3;

  DType dtype() const { return values[0].dtype(); }
  int rank() const { return values[0].rank(); }
  // Or -1, if it differs between the runs.
  int64_t dim(int axis) const;

  // Empty for a feed.
  std::string op;
  Terms inputs;
  Attrs attrs;
  int output = 0;
  // One for each run.
  std::vector<Tensor> values;
};

Term Fed(std::vector<Tensor> values);
Term Fixed(const Tensor& value);
// Throws if the op fails in any run, or if its output is large.
Term Apply(const std::string& op, Terms inputs, Attrs attrs = {}, int output = 0);

bool DependsOn(const Term& term, const Term& source);

// Writes terms into a trial's graph, each once.
class TermWriter {
 public:
  explicit TermWriter(Trial& t) : t_(t) {}

  Name Write(const Term& term);

  // The feeds must be here first.
  std::map<Term, Name> names;
  // What becomes of each constant.
  std::function<Name(const Name&, DType)> wrap;

 private:
  Trial& t_;
  // Whether some nodes wait for a check of an earlier value.
  const bool adds_checks_ = t_.OneIn(4);
  std::vector<Name> floats_;
};

}  // namespace rillet
