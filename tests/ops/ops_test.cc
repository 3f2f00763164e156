// ops_test [gtest flags] [--unreached] [FOLDER] runs each fixture in FOLDER as the test Ops.FAMILY.
// With --unreached, it only lists the ops of the table for which no case has an answer.
#include <gtest/gtest.h>

#include <cmath>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "formats/model_files.h"
#include "graph/op.h"
#include "tests/ops/check_case.h"
#include "tests/support/folders.h"
#include "tests/support/function_test.h"

namespace rillet {
namespace {

constexpr int kReportsPerFunction = 3;

bool IsInternal(const OpDef& op) { return op.name.starts_with("_Rillet"); }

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
      if (test.runs.back().code != Code::kOk) continue;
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

// Attributes are sorted, since their order means nothing.
std::string SignatureText(const OpDef& op) {
  std::string text;
  for (const auto* args : {&op.inputs, &op.outputs}) {
    for (const ArgDef& arg : *args) {
      absl::StrAppend(&text, arg.name, ": ", arg.ref ? "ref " : "", arg.count_attr,
                      arg.count_attr.empty() ? "" : "*",
                      arg.type_attr.empty() ? DTypeName(arg.dtype) : arg.type_attr, " ");
    }
    text += args == &op.inputs ? "-> " : "|";
  }
  std::set<std::string> attrs;
  for (const AttrDef& attr : op.attrs) {
    attrs.insert(absl::StrCat(attr.name, ": ", attr.list ? "list of " : "", KindName(attr.kind),
                              attr.default_value ? " = " + AttrText(*attr.default_value) : ""));
  }
  for (const std::string& attr : attrs) absl::StrAppend(&text, " ", attr, ";");
  return text;
}

TEST(OpTable, MatchesTensorFlow) {
  std::map<std::string, std::vector<std::string>, std::less<>> registry;
  const std::string lines = ReadGzip("tests/fixtures/registry.gz");
  for (std::string_view line : absl::StrSplit(lines, '\n')) {
    std::string row = absl::StrReplaceAll(line, {{"\\n", "\n"}});
    if (row.starts_with("_FusedConv2D\t")) {
      // TArgs came later and has no default, so only this form loads older graphs too.
      absl::StrReplaceAll(
          {{" args: TArgs", " args: num_args*T"}, {"list(type)", "list(type) = []"}}, &row);
    }
    const std::vector<std::string> fields = absl::StrSplit(row, '\t');
    registry[fields[0]] = fields;
  }
  std::set<std::string_view> seen;
  for (const OpDef* op : AllOps()) {
    EXPECT_TRUE(seen.insert(op->name).second) << op->name << " is defined twice";
    if (IsInternal(*op)) continue;
    const auto row = registry.find(op->name);
    if (row == registry.end()) {
      ADD_FAILURE() << "TensorFlow has no op " << op->name;
      continue;
    }
    const std::vector<std::string>& fields = row->second;
    const OpDef theirs({fields[0].c_str(), fields[1].c_str(), fields[2].c_str()});
    EXPECT_EQ(SignatureText(*op), SignatureText(theirs)) << op->name;
  }
  EXPECT_FALSE(seen.empty());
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
