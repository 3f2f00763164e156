// Times one model on one libtensorflow.so.2, through the C ABI. `./dev bench` runs it with
// KEY=VALUE arguments, and reads the JSON that it prints. Tensors are files of raw float32.
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "tensorflow/c/c_api.h"

namespace {

using Arguments = std::map<std::string, std::string>;
using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5;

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

// A loaded model with its input. Everything lives until the process ends.
class Model {
 public:
  Model(const Arguments& arguments, const std::string& input) : library_(arguments.at("library")) {
    TF_SessionOptions* options = FIND(TF_NewSessionOptions)();
    const std::string config = ReadBytes(arguments.at("config"));
    FIND(TF_SetConfig)(options, config.data(), config.size(), status_);
    RequireOk();
    const char* tag = "serve";
    session_ = FIND(TF_LoadSessionFromSavedModel)(options, nullptr, arguments.at("model").c_str(),
                                                  &tag, 1, graph_, nullptr, status_);
    RequireOk();
    feed_ = Output(arguments.at("feed"));
    fetch_ = Output(arguments.at("fetch"));
    std::vector<int64_t> dims;
    std::istringstream shape(arguments.at("shape"));
    for (int64_t dim = 0; shape >> dim;) dims.push_back(dim);
    input_ = FIND(TF_AllocateTensor)(TF_FLOAT, dims.data(), dims.size(), input.size());
    std::memcpy(FIND(TF_TensorData)(input_), input.data(), input.size());
  }

  // Includes freeing the last result, as a caller would have to.
  void Run() {
    if (result_ != nullptr) delete_tensor_(result_);
    run_(session_, nullptr, &feed_, &input_, 1, &fetch_, &result_, 1, nullptr, 0, nullptr, status_);
    RequireOk();
  }

  void CheckResult(const Arguments& arguments) const {
    const std::string expected = ReadBytes(arguments.at("expected"));
    if (FIND(TF_TensorByteSize)(result_) != expected.size()) {
      throw std::runtime_error("the output has the wrong size");
    }
    const double rtol = std::stod(arguments.at("rtol"));
    const double atol = std::stod(arguments.at("atol"));
    const auto* actual = static_cast<const float*>(FIND(TF_TensorData)(result_));
    for (size_t i = 0; i < expected.size() / sizeof(float); ++i) {
      float wanted = 0;
      std::memcpy(&wanted, &expected[i * sizeof(float)], sizeof(float));
      if (std::abs(actual[i] - wanted) <= atol + rtol * std::abs(wanted)) continue;
      throw std::runtime_error(
          (std::ostringstream() << "output " << i << " is " << actual[i] << ", not " << wanted)
              .str());
    }
  }

 private:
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
  TF_Output feed_{};
  TF_Output fetch_{};
  TF_Tensor* input_ = nullptr;
  TF_Tensor* result_ = nullptr;
};

void Measure(const Arguments& arguments) {
  const double seconds = std::stod(arguments.at("seconds"));
  const std::string input = ReadBytes(arguments.at("input"));
  const auto launch = Clock::now();
  Model model(arguments, input);
  model.Run();
  const double cold_start = SecondsSince(launch);
  model.CheckResult(arguments);

  for (const auto warming = Clock::now(); SecondsSince(warming) < seconds / 4;) model.Run();
  // Read before the list of times can add to it.
  const double peak = PeakBytes();

  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < kFewestRuns || SecondsSince(start) < seconds;) {
    const auto before = Clock::now();
    model.Run();
    times.push_back(SecondsSince(before));
  }
  model.CheckResult(arguments);
  std::ranges::sort(times);
  std::printf("{\"latency\": %g, \"cold_start\": %g, \"peak_bytes\": %g}\n",
              times[times.size() / 2], cold_start, peak);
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
    std::fprintf(stderr, "model_bench: %s\n", error.what());
    return 1;
  }
}
