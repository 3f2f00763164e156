#include "compiler/program.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash_table.h"
#include "base/symbols.h"
#include "compiler/infer.h"
#include "compiler/pipeline.h"

namespace rillet {

FeedPattern PatternOf(std::span<const Tensor> feeds, std::span<const PartialShape> declared) {
  FeedPattern pattern;
  pattern.reserve(feeds.size());
  HashMap<int64_t, int64_t> classes;
  for (size_t i = 0; i < feeds.size(); ++i) {
    Shape& shape = pattern.emplace_back(feeds[i].shape());
    const bool is_declared = declared[i] && declared[i]->rank() == shape.rank();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool fixed =
          is_declared ? (*declared[i])[axis] == shape[axis]
                      : feeds[i].dtype() == DType::kFloat32 && axis > 0 && axis + 1 == shape.rank();
      if (!fixed && shape[axis] > 1)
        shape[axis] = classes.try_emplace(shape[axis], -1 - std::ssize(classes)).first->second;
    }
  }
  return pattern;
}

Program::Program(ProgramSource source, const FeedPattern& pattern, const RunControl& control)
    : source_(std::move(source)) {
  if (std::ranges::all_of(pattern, &Shape::known)) return;
  Symbols symbols;
  const Symbols::Scope scope(symbols);
  std::vector<int64_t> open;
  std::vector<Fact> args;
  for (const Node* arg : source_.graph->args) {
    Shape shape = pattern[args.size()];
    for (int64_t& dim : shape) {
      if (-dim > std::ssize(open)) open.push_back(symbols.Fresh(/*least=*/2));
      if (dim < 0) dim = open[-1 - dim];
    }
    args.push_back({arg->outputs[0].dtype, shape});
  }
  const PassContext context = {*source_.model, source_.accelerator != nullptr, /*bound=*/false};
  const Driver driver(*source_.options, context);
  auto graph = std::make_unique<Graph>();
  driver.Observe("simplify", *graph,
                 [&] { *graph = Simplify(*source_.graph, args, Context(control)); });
  fused_ = FuseSymbolically(*graph, driver);
  graph_ = std::move(graph);
}

SimplifyContext Program::Context(const RunControl& control) const {
  return {*source_.variables, *source_.model, control, source_.budget};
}

Graph Program::Bind(std::span<const Tensor> feeds, const RunControl& control) const {
  // For the sizes that only the run will show.
  Symbols symbols;
  const Symbols::Scope scope(symbols);
  std::vector<Fact> args;
  args.reserve(feeds.size());
  for (const Tensor& feed : feeds) args.push_back({feed.dtype(), feed.shape()});
  const PassContext context = {*source_.model, source_.accelerator != nullptr, /*bound=*/true};
  const Driver driver(*source_.options, context);

  Graph graph;
  std::optional<std::string> contradiction;
  if (graph_) {
    SimplifyContext quickly = Context(control);
    quickly.merge_duplicates = !fused_;
    driver.Observe("bind", graph,
                   [&] { graph = Simplify(*graph_, args, quickly, &contradiction); });
  }
  if (contradiction && source_.options->verify)
    Fail(Code::kInternal, "the symbols were wrong about the shape of node '", *contradiction, "'");
  // The fusions rest on the symbols, so they are not used where those turn out to be wrong.
  const bool afresh = !graph_ || contradiction;
  if (afresh) {
    driver.Observe("simplify", graph,
                   [&] { graph = Simplify(*source_.graph, args, Context(control)); });
  }
  Schedule(graph, driver, fused_ && !afresh);
  ForgetSymbols(graph);
  control.CheckInterrupt();
  return graph;
}

}  // namespace rillet
