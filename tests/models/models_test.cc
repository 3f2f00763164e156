// models_test [gtest flags] [FOLDER] runs each case in FOLDER (../shared/models by default) as the
// test Models.CASE. docs/testing.md gives the format.
// models_test --verdict CASE prints "match", "refused WHY" or "wrong WHY" for one case's folder.
#include <gtest/gtest.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "base/error.h"
#include "device/cpu_device.h"
#include "formats/file.h"
#include "formats/model_files.h"
#include "formats/npy.h"
#include "session/session.h"
#include "tests/support/compare.h"
#include "tests/support/folders.h"
#include "tests/support/function_test.h"

namespace rillet {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

Tensor ReadTensor(const std::string& folder, const std::string& name) {
  const std::string bytes = ReadFile(folder + "/" + name);
  if (name.ends_with(".npy")) return ReadNpy(bytes);
  const Json json = Json::parse(bytes);
  Names strings = json.at("base64");
  for (std::string& text : strings) {
    Require(absl::Base64Unescape(std::string(text), &text), name, " holds bad base64");
  }
  return Tensor::Of<std::string>(Shape(json.at("shape").get<std::vector<int64_t>>()), strings);
}

// Throws Error unless every run agrees with TensorFlow's.
void CheckCase(const std::string& folder, bool optimize) {
  const Json spec = Json::parse(ReadFile(folder + "/case.json"));
  const auto path = [&](const char* key) {
    return spec.contains(key) ? folder + "/" + spec[key].get<std::string>() : "";
  };
  ModelFiles files = ReadModel(
      path("model"), {.tags = spec.value("tags", Names()), .checkpoint = path("checkpoint")});
  const auto graph = std::make_shared<SharedGraph>();
  graph->source = std::move(files.graph);
  Session session(graph, {.device = OpenCpuDevice({.threads = 2}),
                          .files = {.readable_folders = {files.folder}},
                          .optimize = optimize});
  session.Initialize(files);

  const Tolerance tolerance{spec.at("rtol").get<double>(), spec.at("atol").get<double>()};
  Require(!spec.at("runs").empty(), "the case has no runs");
  int number = 0;
  for (const Json& run : spec["runs"]) {
    Request request{.targets = run.at("targets")};
    std::vector<Tensor> feeds;
    for (const auto& [name, file] : run.at("feeds").items()) {
      request.feeds.push_back(name);
      feeds.push_back(ReadTensor(folder, file));
    }
    for (const auto& [name, file] : run.at("fetches").items()) request.fetches.push_back(name);
    const std::vector<Tensor> results = session.Run(request, feeds);
    for (size_t i = 0; i < request.fetches.size(); ++i) {
      const Tensor expected = ReadTensor(folder, run["fetches"][request.fetches[i]]);
      const std::string differences = Differences(results.at(i), expected, tolerance);
      Require(differences.empty(), optimize ? "optimised" : "as written", ", run ", number, ", ",
              request.fetches[i], ": ", differences);
    }
    ++number;
  }
}

Status Outcome(const std::string& folder) {
  return Guard([&] {
    CheckCase(folder, false);
    CheckCase(folder, true);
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
  const std::string folder = argc > 1 ? argv[1] : "../shared/models";
  int cases = 0;
  for (const std::string& name : rillet::NamesIn(folder)) {
    if (!std::ifstream(absl::StrCat(folder, "/", name, "/case.json"))) continue;
    rillet::AddTest("Models", name, [=] { rillet::TestCase(folder, name); });
    ++cases;
  }
  if (cases == 0) {
    rillet::AddTest("Models", "Absent", [=] {
      ASSERT_EQ(argc, 1) << "there are no cases in " << folder;
      GTEST_SKIP() << "there is no " << folder << ", so no public model was checked";
    });
  }
  return RUN_ALL_TESTS();
}
