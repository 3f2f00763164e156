// ops_test [gtest flags] [--unreached] [FOLDER] runs each fixture in FOLDER as the test Ops.FAMILY.
// With --unreached, it only lists the ops of the table for which no case has an answer.
// ops_test --ops-page prints docs/ops.md.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "formats/model_files.h"
#include "tests/ops/check_case.h"
#include "tests/ops/op_table.h"
#include "tests/support/folders.h"
#include "tests/support/function_test.h"

namespace rillet {
namespace {

constexpr int kReportsPerFunction = 3;

void CheckFixture(const std::string& path) {
  const std::vector<OpCase> cases = ReadFixture(path);
  ASSERT_FALSE(cases.empty());
  std::map<std::string, int> failures;
  int passed = 0;
  for (const OpCase& test : cases) {
    const std::string report = CheckCase(test);
    if (report.empty()) {
      ++passed;
    } else if (++failures[test.name.substr(0, test.name.find_first_of("@/"))] <=
               kReportsPerFunction) {
      ADD_FAILURE() << report;
    }
  }
  std::cout << passed << " of " << cases.size() << " cases pass\n";
  for (const auto& [function, count] : failures)
    std::cout << "  " << function << ": " << count << " fail\n";
}

void PrintUnreachedOps(const std::string& folder) {
  std::set<std::string, std::less<>> reached;
  for (const std::string& name : NamesIn(folder)) {
    for (const OpCase& test : ReadFixture(absl::StrCat(folder, "/", name))) {
      const auto answered = [](const RecordedRun& run) { return !run.expected.empty(); };
      if (test.runs.back().code != Code::kOk && std::ranges::none_of(test.runs, answered)) continue;
      const SourceGraph graph = ParseGraphDef(test.graph_def);
      for (const NodeDef& node : graph.nodes) reached.insert(node.op);
      for (const auto& [_, function] : graph.functions) {
        for (const NodeDef& node : function.nodes) reached.insert(node.op);
      }
    }
  }
  std::cout << "Ops that no case reaches:";
  for (const OpDef* op : AllOps()) {
    if (!IsInternal(*op) && !reached.contains(op->name)) std::cout << " " << op->name;
  }
  std::cout << "\n";
}

TEST(CheckCase, NoticesWrongValuesShapesAndCodes) {
  const std::vector<OpCase> cases = ReadFixture("tests/fixtures/ops/basics.gz");
  OpCase test = cases.front();
  RecordedRun& run = test.runs.front();
  run.feeds = run.expected = {Tensor::Scalar(1.0F)};
  test.tolerance = {};
  EXPECT_EQ(CheckCase(test), "");
  for (const Tensor& wrong : {Tensor::Scalar(1.0001F), Tensor::Scalar(std::nanf("")),
                              Tensor::Scalar(1.0), Tensor::Of<float>({1}, {1.0F})}) {
    run.expected = {wrong};
    EXPECT_NE(CheckCase(test), "") << Summary(wrong);
  }
  run.expected = {};
  run.code = Code::kInvalidArgument;
  EXPECT_NE(CheckCase(test), "");
}

}  // namespace
}  // namespace rillet

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc == 2 && argv[1] == std::string_view("--ops-page")) {
    std::cout << rillet::OpsPage();
    return 0;
  }
  const bool unreached = argc > 1 && argv[1] == std::string_view("--unreached");
  const std::string folder = argc > 1 + unreached ? argv[argc - 1] : "tests/fixtures/ops";
  const std::vector<std::string> names = rillet::NamesIn(folder);
  if (names.empty()) {
    std::cerr << "No fixtures in " << folder << "; run this in the root of the checkout.\n";
    return 1;
  }
  if (unreached) return rillet::PrintUnreachedOps(folder), 0;
  for (const std::string& name : names) {
    rillet::AddTest("Ops", name.substr(0, name.find('.')),
                    [path = absl::StrCat(folder, "/", name)] { rillet::CheckFixture(path); });
  }
  return RUN_ALL_TESTS();
}
