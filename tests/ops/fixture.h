// The cases that tools/oracle writes; fixture.py there gives the format.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "rillet/status.h"
#include "session/session.h"
#include "tests/support/compare.h"

namespace rillet {

struct RecordedRun {
  Request request;
  std::vector<Tensor> feeds;
  // Empty if TensorFlow failed.
  std::vector<Tensor> expected;
  Code code = Code::kOk;
};

struct OpCase {
  std::string name;
  std::string graph_def;
  Tolerance tolerance;
  bool shapes_only = false;
  // Going through the runs again on the same session gives the same answers.
  bool repeats = false;
  std::vector<std::pair<std::string, std::string>> files;
  std::vector<RecordedRun> runs;
};

std::string ReadGzip(const std::string& path);
std::vector<OpCase> ReadFixture(const std::string& path);

}  // namespace rillet
