#include "tests/ops/fixture.h"

#include <zlib.h>

#include <sstream>

#include "base/error.h"
#include "formats/tensor_proto.h"

namespace rillet {
namespace {

void AddToRun(RecordedRun& run, const std::string& key, const std::string& name,
              const std::string& content) {
  if (key == "feed") {
    run.request.feeds.push_back(name);
    run.feeds.push_back(ParseTensorProto(content));
  } else if (key == "fetch") {
    run.request.fetches.push_back(name);
    if (run.code == Code::kOk) run.expected.push_back(ParseTensorProto(content));
  } else {
    Require(key == "target", "unknown record ", key);
    run.request.targets.push_back(name);
  }
}

void AddToCase(OpCase& test, const std::string& key, const std::string& name,
               const std::string& content) {
  if (key == "rtol") {
    test.tolerance.rtol = std::stod(name);
  } else if (key == "atol") {
    test.tolerance.atol = std::stod(name);
  } else if (key == "shapes_only") {
    test.shapes_only = true;
  } else if (key == "repeats") {
    test.repeats = true;
  } else if (key == "file") {
    test.files.emplace_back(name, content);
  } else if (key == "run") {
    test.runs.push_back({.code = static_cast<Code>(std::stoi(name))});
  } else {
    Require(!test.runs.empty(), "record ", key, " belongs to no run");
    AddToRun(test.runs.back(), key, name, content);
  }
}

}  // namespace

std::string ReadGzip(const std::string& path) {
  gzFile file = gzopen(path.c_str(), "rb");
  Require(file != nullptr, "cannot open ", path);
  std::string content;
  char block[1 << 16];
  int size = 0;
  while ((size = gzread(file, block, sizeof block)) > 0) content.append(block, size);
  Require(gzclose(file) == Z_OK && size == 0, path, " is damaged");
  return content;
}

std::vector<OpCase> ReadFixture(const std::string& path) {
  std::istringstream records(ReadGzip(path));
  std::vector<OpCase> cases;
  std::string key;
  std::string name;
  for (size_t size = 0; records >> key >> name >> size;) {
    std::string content(size, '\0');
    Require(records.ignore().read(content.data(), size).good(), path, " is cut short");
    if (key == "case") {
      cases.push_back({.name = name, .graph_def = std::move(content)});
    } else {
      Require(!cases.empty(), "record ", key, " belongs to no case");
      AddToCase(cases.back(), key, name, content);
    }
  }
  Require(records.eof(), path, " holds a malformed record");
  return cases;
}

}  // namespace rillet
