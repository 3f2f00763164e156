// models_test [gtest flags] [FOLDER] runs each case in FOLDER (../shared/models by default) as the
// test Models.CASE. docs/testing.md gives the format. With --if-present before FOLDER, it is no
// failure that there are none.
// models_test --verdict CASE prints "match", "refused WHY" or "wrong WHY" for one case's folder.
#include <gtest/gtest.h>

#include <fstream>
#include <iostream>

#include "base/error.h"
#include "device/cpu_device.h"
#include "tests/models/model_case.h"
#include "tests/support/folders.h"
#include "tests/support/function_test.h"

namespace rillet {
namespace {

Status Outcome(const std::string& folder) {
  return Guard([&] {
    for (const bool optimize : {false, true})
      CheckModelCase(folder, OpenCpuDevice({.threads = 2}), optimize);
  });
}

bool ListedAsUnsupported(const std::string& name) {
  std::ifstream list("tests/models/unsupported.txt");
  for (std::string line; std::getline(list, line);) {
    if (line == name) return true;
  }
  return false;
}

void TestCase(const std::string& folder, const std::string& name) {
  const Status status = Outcome(folder + "/" + name);
  if (!ListedAsUnsupported(name)) {
    ASSERT_TRUE(status.ok()) << CodeName(status.code()) << " " << status.message();
    return;
  }
  ASSERT_FALSE(status.ok()) << "it passes, so take it out of tests/models/unsupported.txt";
  ASSERT_EQ(CodeName(status.code()), CodeName(Code::kUnimplemented)) << status.message();
  GTEST_SKIP() << status.message();
}

void PrintVerdict(const std::string& folder) {
  const Status status = Outcome(folder);
  const bool refused = status.code() == Code::kUnimplemented;
  std::cout << (status.ok() ? "match "
                : refused   ? "refused "
                            : "wrong ")
            << status.message() << "\n";
}

}  // namespace
}  // namespace rillet

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (argc == 3 && argv[1] == std::string_view("--verdict"))
    return rillet::PrintVerdict(argv[2]), 0;
  const bool optional = argc == 1 || argv[1] == std::string_view("--if-present");
  const std::string folder = argc > 1 ? argv[argc - 1] : "../shared/models";
  int cases = 0;
  for (const std::string& name : rillet::NamesIn(folder)) {
    if (!std::ifstream(absl::StrCat(folder, "/", name, "/case.json"))) continue;
    rillet::AddTest("Models", name, [=] { rillet::TestCase(folder, name); });
    ++cases;
  }
  if (cases == 0) {
    rillet::AddTest("Models", "Absent", [=] {
      ASSERT_TRUE(optional) << "there are no cases in " << folder;
      GTEST_SKIP() << "there is no " << folder << ", so none of its models was checked";
    });
  }
  return RUN_ALL_TESTS();
}
