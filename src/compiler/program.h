// A request, fused once for all feeds that are alike but for their sizes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/driver.h"
#include "compiler/simplify/simplify.h"
#include "graph/accelerator.h"

namespace rillet {

// What a Program knows of its feeds' shapes. An open dim is -1, -2 and so on, and those with one
// number are equal. It depends on nothing but the feeds, so neither do a result's bits.
using FeedPattern = std::vector<Shape>;

// `declared` has what the model says of each feed. Dims stay numbers if they are 0 or 1, or as
// declared. So does the last of a float tensor with no declared shape, which is its channels.
FeedPattern PatternOf(std::span<const Tensor> feeds, std::span<const PartialShape> declared);

// What the Programs of one request share.
struct ProgramSource {
  // Simplified for any shapes, with `variables` folded in.
  std::shared_ptr<const Graph> graph;
  std::shared_ptr<const FoldedVariables> variables;
  FoldBudget budget;
  const ModelContext* model = nullptr;
  // Null for the CPU.
  const Accelerator* accelerator = nullptr;
  const PassOptions* options = nullptr;
};

// It never changes, so many threads may bind it at once.
class Program {
 public:
  Program(ProgramSource source, const FeedPattern& pattern, const RunControl& control);

  // The graph of the plan for these feeds, which have the program's pattern.
  Graph Bind(std::span<const Tensor> feeds, const RunControl& control) const;

 private:
  SimplifyContext Context(const RunControl& control) const;

  const ProgramSource source_;
  // Null if the pattern leaves nothing open.
  std::unique_ptr<const Graph> graph_;
  // Whether fusing is finished.
  bool fused_ = false;
};

}  // namespace rillet
