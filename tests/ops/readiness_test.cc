// What is said of a request without inputs, against what really happens to the recorded cases.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "device/cpu_device.h"
#include "formats/model_files.h"
#include "graph/op.h"
#include "ops/math/cast.h"
#include "session/request_check.h"
#include "tests/ops/fixture.h"
#include "tests/support/folders.h"

namespace rillet {
namespace {

enum class Told { kDTypes, kRanks, kSomeDims, kShapes };

const std::vector<OpCase>& AllCases() {
  static const auto cases = [] {
    std::vector<OpCase> all;
    for (const std::string& name : NamesIn("tests/fixtures/ops")) {
      std::ranges::move(ReadFixture("tests/fixtures/ops/" + name), std::back_inserter(all));
    }
    return all;
  }();
  return cases;
}

Readiness Check(const SourceGraph& graph, const RecordedRun& run, Told told) {
  std::vector<Fact> facts;
  for (const Tensor& feed : run.feeds) {
    Shape shape = feed.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const bool open =
          told == Told::kRanks || (told == Told::kSomeDims && (axis + facts.size()) % 2 == 0);
      if (open) shape[axis] = kUnknownDim;
    }
    facts.push_back({feed.dtype(), told == Told::kDTypes ? PartialShape() : shape});
  }
  NodeChecker nodes;
  return CheckRequest(graph, run.request, facts, nodes);
}

TEST(Readiness, NoCaseThatRunsIsRejected) {
  int checked = 0;
  for (const OpCase& test : AllCases()) {
    const SourceGraph graph = ParseGraphDef(test.graph_def);
    for (const RecordedRun& run : test.runs) {
      if (run.code != Code::kOk) continue;
      // Neighbouring cases are alike, so each gets one level.
      const Readiness found = Check(graph, run, static_cast<Told>(checked++ % 4));
      EXPECT_TRUE(found.can_run) << test.name << ": " << found.lacks[0].message();
    }
  }
  EXPECT_GT(checked, 1000);
}

// One op on feeds, which can be given other dtypes and attributes.
struct SingleOp {
  NodeDef node;
  RecordedRun run;
};

// For each op, the first case in which it works on inputs that are not empty.
std::vector<SingleOp> SingleOps() {
  std::map<std::string, SingleOp> found;
  for (const OpCase& test : AllCases()) {
    const RecordedRun& run = test.runs[0];
    const auto empty = [](const Tensor& tensor) { return tensor.size() == 0; };
    if (test.runs.size() > 1 || run.code != Code::kOk || !test.files.empty() ||
        std::ranges::any_of(run.expected, empty) || std::ranges::any_of(run.feeds, empty))
      continue;
    const SourceGraph graph = ParseGraphDef(test.graph_def);
    const NodeDef& node = graph.nodes[graph.nodes.size() - 1];
    if (graph.nodes.size() != run.feeds.size() + 1 || node.inputs.size() != run.feeds.size() ||
        node.op.starts_with("Print"))
      continue;
    SingleOp single{node, run};
    FindOp(node.op)->CompleteAttrs(single.node.attrs);
    for (size_t i = 0; i < run.feeds.size(); ++i) single.node.inputs[i] = run.request.feeds[i];
    found.emplace(node.op, std::move(single));
  }
  std::vector<SingleOp> ops;
  ops.reserve(found.size());
  for (auto& [name, single] : found) ops.push_back(std::move(single));
  return ops;
}

Tensor As(DType dtype, const Tensor& tensor) {
  if (dtype == tensor.dtype()) return tensor;
  Tensor result = Tensor::Zeros(dtype, tensor.shape());
  std::ignore =
      Guard([&] { Converter(tensor.dtype(), dtype)(tensor.data(), result.data(), tensor.size()); });
  return result;
}

struct Tally {
  // Changes an attribute, runs the op, and compares the outcome with what was foretold.
  void Try(SingleOp single, const std::string& attribute, const Attr& value,
           const std::string& shown) {
    single.node.attrs.Set(attribute, value);
    const auto graph = std::make_shared<SharedGraph>();
    const std::vector<Port> ports = FindOp(single.node.op)->InputPorts(single.node.attrs);
    for (size_t i = 0; i < ports.size(); ++i) {
      single.run.feeds[i] = As(ports[i].dtype, single.run.feeds[i]);
      graph->source.nodes.Add({.name = std::string(TensorName::Parse(single.node.inputs[i]).node),
                               .op = "Placeholder",
                               .attrs = {{"dtype", ports[i].dtype}}});
    }
    graph->source.nodes.Add(single.node);
    static const auto device = OpenCpuDevice({.threads = 1, .memory_limit = 1 << 24});
    Session session(graph, {.device = device});
    const Status real = Guard([&] { session.Run(single.run.request, single.run.feeds); });
    const Readiness found = Check(graph->source, single.run, Told::kDTypes);
    const std::string what = absl::StrCat(single.node.op, " with ", attribute, "=", shown);
    if (real.ok()) {
      EXPECT_TRUE(found.can_run) << what << ": " << found.lacks[0].message();
    } else if (real.code() == Code::kUnimplemented || value.kind() == Attr::Kind::kString) {
      ++failures;
      if (found.can_run) missed.push_back(what + ": " + real.message());
    }
  }

  size_t failures = 0;
  std::vector<std::string> missed;
};

TEST(Readiness, DTypesThatOpsLackAreFoundWithoutShapes) {
  Tally tally;
  int turn = 0;
  for (const SingleOp& single : SingleOps()) {
    for (const auto& [name, value] : single.node.attrs) {
      if (value.kind() != Attr::Kind::kType) continue;
      for (int number = 1 + turn++ % 5; number <= static_cast<int>(DType::kUInt64); number += 5) {
        const auto dtype = static_cast<DType>(number);
        if (dtype != DType::kResource && dtype != DType::kVariant)
          tally.Try(single, name, dtype, absl::StrCat(dtype));
      }
    }
  }
  EXPECT_GT(tally.failures, 1000);
  // A few ops need inputs that are too hard to make up.
  EXPECT_LT(tally.missed.size(), tally.failures / 15) << absl::StrJoin(tally.missed, "\n");
}

TEST(Readiness, AnUnknownValueOfAnAttributeIsFoundWithoutShapes) {
  Tally tally;
  for (const SingleOp& single : SingleOps()) {
    for (const auto& [name, value] : single.node.attrs) {
      if (value.kind() == Attr::Kind::kString) tally.Try(single, name, "novel", "novel");
    }
  }
  EXPECT_GT(tally.failures, 100);
  EXPECT_LT(tally.missed.size(), tally.failures / 8) << absl::StrJoin(tally.missed, "\n");
}

}  // namespace
}  // namespace rillet
