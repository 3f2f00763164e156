// Times one model on one libtensorflow.so.2, through the C ABI. `./dev bench` runs it with
// KEY=VALUE arguments, in which tensors are files as tools/dev/bench_case.py describes them. It
// then answers each number of seconds on its input with a line of JSON, after running that long.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <numeric>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensorflow/c/c_api.h"

namespace {

using Arguments = std::map<std::string, std::string>;
using Clock = std::chrono::steady_clock;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string ReadBytes(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  return (std::ostringstream() << file.rdbuf()).str();
}

double PeakBytes() {
  const std::string status = ReadBytes("/proc/self/status");
  return 1024 * std::stod(status.substr(status.find("VmHWM:") + std::strlen("VmHWM:")));
}

class Library {
 public:
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }

  template <class Function>
  Function* Find(const char* name) const {
    void* address = dlsym(handle_, name);
    if (address == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

#define FIND(name) library_.Find<decltype(name)>(#name)

// A feed, or a fetch with its expected elements.
struct Value {
  std::string name;
  bool strings = false;
  std::vector<int64_t> dims;
  std::string content;
};

// Those described by the arguments `side`0, `side`1 and so on.
std::vector<Value> ReadValues(const Arguments& arguments, const std::string& side) {
  std::vector<Value> values;
  for (std::string key; arguments.contains(key = side + std::to_string(values.size()));) {
    Value& value = values.emplace_back(arguments.at(key), arguments.at(key + ".dtype") == "string");
    std::istringstream shape(arguments.at(key + ".shape"));
    for (int64_t dim = 0; shape >> dim;) value.dims.push_back(dim);
    value.content = ReadBytes(arguments.at(key + ".file"));
  }
  return values;
}

// A loaded model with its inputs, which lives until the process ends. Each caller has a copy.
class Model {
 public:
  Model(const Arguments& arguments, const std::vector<Value>& feeds,
        const std::vector<Value>& fetches)
      : library_(arguments.at("library")), results_(fetches.size()) {
    Load(arguments.at("model"), ReadBytes(arguments.at("config")));
    for (const Value& feed : feeds) {
      feeds_.push_back(Output(feed.name));
      inputs_.push_back(NewTensor(feed));
    }
    for (const Value& fetch : fetches) fetches_.push_back(Output(fetch.name));
  }

  Model ForAnotherCaller() const {
    Model copy = *this;
    copy.status_ = FIND(TF_NewStatus)();
    std::ranges::fill(copy.results_, nullptr);
    return copy;
  }

  // Includes freeing the last results, as a caller would have to.
  void Run() {
    for (TF_Tensor* result : results_) delete_tensor_(result);
    run_(session_, nullptr, feeds_.data(), inputs_.data(), feeds_.size(), fetches_.data(),
         results_.data(), fetches_.size(), nullptr, 0, nullptr, status_);
    RequireOk();
  }

  void CheckResult(size_t index, const std::string& expected, double rtol, double atol) const {
    if (FIND(TF_TensorByteSize)(results_[index]) != expected.size()) {
      throw std::runtime_error("an output has the wrong size");
    }
    const auto* actual = static_cast<const float*>(FIND(TF_TensorData)(results_[index]));
    for (size_t i = 0; i < expected.size() / sizeof(float); ++i) {
      float wanted = 0;
      std::memcpy(&wanted, &expected[i * sizeof(float)], sizeof(float));
      if (std::abs(actual[i] - wanted) <= atol + rtol * std::abs(wanted)) continue;
      throw std::runtime_error(
          (std::ostringstream() << "element " << i << " is " << actual[i] << ", not " << wanted)
              .str());
    }
  }

 private:
  void Load(const std::string& path, const std::string& config) {
    TF_SessionOptions* options = FIND(TF_NewSessionOptions)();
    FIND(TF_SetConfig)(options, config.data(), config.size(), status_);
    RequireOk();
    if (path.ends_with(".pb")) {
      const std::string bytes = ReadBytes(path);
      const TF_Buffer buffer{bytes.data(), bytes.size(), nullptr};
      FIND(TF_GraphImportGraphDef)(graph_, &buffer, FIND(TF_NewImportGraphDefOptions)(), status_);
      RequireOk();
      session_ = FIND(TF_NewSession)(graph_, options, status_);
    } else {
      const char* tag = "serve";
      session_ = FIND(TF_LoadSessionFromSavedModel)(options, nullptr, path.c_str(), &tag, 1, graph_,
                                                    nullptr, status_);
    }
    RequireOk();
  }

  TF_Tensor* NewTensor(const Value& value) const {
    const size_t count = std::reduce(value.dims.begin(), value.dims.end(), 1L, std::multiplies());
    TF_Tensor* tensor = FIND(TF_AllocateTensor)(
        value.strings ? TF_STRING : TF_FLOAT, value.dims.data(), value.dims.size(),
        value.strings ? count * sizeof(TF_TString) : value.content.size());
    void* data = FIND(TF_TensorData)(tensor);
    if (!value.strings) {
      std::memcpy(data, value.content.data(), value.content.size());
      return tensor;
    }
    const char* next = value.content.data();
    for (TF_TString& string : std::span(static_cast<TF_TString*>(data), count)) {
      uint64_t size = 0;
      std::memcpy(&size, next, sizeof(size));
      FIND(TF_StringInit)(&string);
      FIND(TF_StringCopy)(&string, next + sizeof(size), size);
      next += sizeof(size) + size;
    }
    return tensor;
  }

  void RequireOk() const {
    if (code_(status_) != TF_OK) throw std::runtime_error(FIND(TF_Message)(status_));
  }

  TF_Output Output(const std::string& name) const {
    const size_t colon = name.rfind(':');
    TF_Operation* node = FIND(TF_GraphOperationByName)(graph_, name.substr(0, colon).c_str());
    if (node == nullptr) throw std::runtime_error("the graph has no " + name);
    return {node, std::stoi(name.substr(colon + 1))};
  }

  Library library_;
  decltype(&TF_SessionRun) run_ = FIND(TF_SessionRun);
  decltype(&TF_DeleteTensor) delete_tensor_ = FIND(TF_DeleteTensor);
  decltype(&TF_GetCode) code_ = FIND(TF_GetCode);
  TF_Status* status_ = FIND(TF_NewStatus)();
  TF_Graph* graph_ = FIND(TF_NewGraph)();
  TF_Session* session_ = nullptr;
  std::vector<TF_Output> feeds_;
  std::vector<TF_Output> fetches_;
  std::vector<TF_Tensor*> inputs_;
  std::vector<TF_Tensor*> results_;
};

double MedianTime(Model& model, double seconds) {
  std::vector<double> times;
  for (const auto start = Clock::now(); times.empty() || SecondsSince(start) < seconds;) {
    const auto before = Clock::now();
    model.Run();
    times.push_back(SecondsSince(before));
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// The time that passes for each result, while all callers run at once.
double SharedTime(std::vector<Model>& callers, double seconds) {
  const auto start = Clock::now();
  std::vector<std::future<size_t>> counts;
  counts.reserve(callers.size());
  for (Model& model : callers) {
    counts.push_back(std::async(std::launch::async, [&] {
      size_t count = 0;
      for (; count == 0 || SecondsSince(start) < seconds; ++count) model.Run();
      return count;
    }));
  }
  size_t total = 0;
  for (std::future<size_t>& count : counts) total += count.get();
  return SecondsSince(start) / total;
}

void Measure(const Arguments& arguments) {
  const std::vector<Value> feeds = ReadValues(arguments, "run0.feed");
  const std::vector<Value> fetches = ReadValues(arguments, "run0.fetch");
  const auto check = [&](const Model& model) {
    for (size_t i = 0; i < fetches.size(); ++i) {
      model.CheckResult(i, fetches[i].content, std::stod(arguments.at("rtol")),
                        std::stod(arguments.at("atol")));
    }
  };

  std::vector<Model> callers;
  const auto launch = Clock::now();
  callers.emplace_back(arguments, feeds, fetches).Run();
  const double cold_start = SecondsSince(launch);
  check(callers[0]);
  while (callers.size() < std::stoul(arguments.at("callers"))) {
    callers.push_back(callers[0].ForAnotherCaller());
  }

  for (double seconds = 0; std::cin >> seconds;) {
    const double latency =
        callers.size() > 1 ? SharedTime(callers, seconds) : MedianTime(callers[0], seconds);
    if (arguments.at("stateless") == "1") std::ranges::for_each(callers, check);
    std::printf("{\"latency\": %g, \"cold_start\": %g, \"peak_bytes\": %g}\n", latency, cold_start,
                PeakBytes());
    std::fflush(stdout);
  }
}

}  // namespace

int main(int count, char** words) {
  Arguments arguments;
  for (const std::string& word : std::vector<std::string>(words + 1, words + count)) {
    arguments[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  try {
    Measure(arguments);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
