// The contracts of the libtensorflow ABI. With the original library in LD_PRELOAD, everything
// passes but the suite Safer, which holds what Rillet does differently on purpose.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "tensorflow/c/c_api.h"

namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using TensorPtr = std::shared_ptr<TF_Tensor>;

const std::string kFixtures = "tests/fixtures/interfaces/";
constexpr char kWeightsFile[] = "variables/variables.data-00000-of-00001";

std::string Contents(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

template <class T>
TensorPtr Make(TF_DataType dtype, const std::vector<int64_t>& dims, const std::vector<T>& values) {
  const size_t length = values.size() * sizeof(T);
  TF_Tensor* tensor = TF_AllocateTensor(dtype, dims.data(), dims.size(), length);
  if (length > 0) std::memcpy(TF_TensorData(tensor), values.data(), length);
  return {tensor, TF_DeleteTensor};
}

TensorPtr Row(const std::vector<float>& values) {
  return Make(TF_FLOAT, {1, std::ssize(values)}, values);
}

TensorPtr Int(int32_t value) { return Make<int32_t>(TF_INT32, {}, {value}); }

std::vector<float> Floats(const TensorPtr& tensor) {
  if (tensor == nullptr) return {};
  const auto* first = static_cast<const float*>(TF_TensorData(tensor.get()));
  return {first, first + TF_TensorElementCount(tensor.get())};
}

void CountCall(void*, size_t, void* calls) { ++*static_cast<int*>(calls); }

class Contract : public testing::Test {
 protected:
  using Feeds = std::vector<std::pair<std::string, TensorPtr>>;

  ~Contract() override {
    if (session != nullptr) TF_DeleteSession(session, status);
    TF_DeleteSessionOptions(options);
    TF_DeleteGraph(graph);
    TF_DeleteStatus(status);
    fs::remove_all(scratch);
  }

  TF_Code code() const { return TF_GetCode(status); }

  TF_Code Import(const std::string& bytes, const char* prefix = "") {
    TF_Buffer* buffer = TF_NewBufferFromString(bytes.data(), bytes.size());
    TF_ImportGraphDefOptions* import = TF_NewImportGraphDefOptions();
    TF_ImportGraphDefOptionsSetPrefix(import, prefix);
    TF_GraphImportGraphDef(graph, buffer, import, status);
    TF_DeleteImportGraphDefOptions(import);
    TF_DeleteBuffer(buffer);
    return code();
  }

  void Start() {
    ASSERT_EQ(Import(graph_def), TF_OK) << TF_Message(status);
    session = TF_NewSession(graph, options, status);
    ASSERT_EQ(code(), TF_OK) << TF_Message(status);
  }

  TF_Code Load(const std::string& folder, const char* tag = "serve", TF_Buffer* meta = nullptr) {
    session = TF_LoadSessionFromSavedModel(options, nullptr, folder.c_str(), &tag, 1, graph, meta,
                                           status);
    EXPECT_EQ(session == nullptr, code() != TF_OK);
    return code();
  }

  void CopyModel() const {
    fs::copy(kFixtures + "saved_model", scratch, fs::copy_options::recursive);
  }

  TF_Output Output(const std::string& name, int index = 0) const {
    return {TF_GraphOperationByName(graph, name.c_str()), index};
  }

  TensorPtr Run(const Feeds& feeds, TF_Output fetch, const TF_Buffer* run_options = nullptr) {
    std::vector<TF_Output> inputs;
    std::vector<TF_Tensor*> values;
    for (const auto& [name, value] : feeds) {
      inputs.push_back(Output(name));
      values.push_back(value.get());
    }
    // Not null, to show that a failed run clears it.
    auto* result = reinterpret_cast<TF_Tensor*>(&fetch);
    TF_SessionRun(session, run_options, inputs.data(), values.data(), inputs.size(), &fetch,
                  &result, 1, nullptr, 0, nullptr, status);
    EXPECT_EQ(result == nullptr, code() != TF_OK) << TF_Message(status);
    return {code() == TF_OK ? result : nullptr, TF_DeleteTensor};
  }

  TF_Code RunTarget(const std::string& name) {
    const TF_Operation* target = Output(name).oper;
    TF_SessionRun(session, nullptr, nullptr, nullptr, 0, nullptr, nullptr, 0, &target, 1, nullptr,
                  status);
    return code();
  }

  TF_Code CodeOf(const Feeds& feeds, TF_Output fetch, const TF_Buffer* run_options = nullptr) {
    Run(feeds, fetch, run_options);
    return code();
  }

  void ExpectUsable() {
    EXPECT_THAT(Floats(Run({{"x", Row({1, 2})}}, Output("y"))), ElementsAre(3, 5));
    EXPECT_STREQ(TF_Message(status), "");
  }

  const std::string graph_def = Contents(kFixtures + "contracts.pb");
  const fs::path scratch = fs::temp_directory_path() / ("rillet-c-api-" + std::to_string(getpid()));
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session = nullptr;
};

using Safer = Contract;

TEST_F(Contract, StatusAndBuffer) {
  EXPECT_THAT(TF_Version(), testing::StartsWith("2.19."));
  EXPECT_EQ(code(), TF_OK);
  TF_SetStatus(status, TF_ABORTED, "why");
  EXPECT_EQ(code(), TF_ABORTED);
  EXPECT_STREQ(TF_Message(status), "why");

  static int calls;
  calls = 0;
  TF_Buffer* buffer = TF_NewBuffer();
  EXPECT_EQ(TF_GetBuffer(buffer).length, 0);
  *buffer = {"abc", 3, [](void*, size_t length) { calls += static_cast<int>(length); }};
  TF_DeleteBuffer(buffer);
  EXPECT_EQ(calls, 3);

  TF_DeleteBuffer(nullptr);
  TF_DeleteTensor(nullptr);
  TF_DeleteGraph(nullptr);
  TF_DeleteStatus(nullptr);
  TF_DeleteSession(nullptr, status);
  EXPECT_EQ(code(), TF_OK);
}

TEST_F(Contract, NewTensorAdoptsCopiesOrRefuses) {
  alignas(64) float data[5] = {1, 2, 3, 4, 5};
  const int64_t dims[] = {2, 2};
  int calls = 0;
  TF_Tensor* adopted = TF_NewTensor(TF_FLOAT, dims, 2, data, 20, CountCall, &calls);
  EXPECT_EQ(TF_TensorData(adopted), data);
  EXPECT_EQ(TF_TensorByteSize(adopted), 20);
  EXPECT_EQ(TF_TensorType(adopted), TF_FLOAT);
  EXPECT_EQ(TF_NumDims(adopted), 2);
  EXPECT_EQ(TF_Dim(adopted, 1), 2);
  EXPECT_EQ(calls, 0);
  TF_DeleteTensor(adopted);
  EXPECT_EQ(calls, 1);

  const TensorPtr copied(TF_NewTensor(TF_FLOAT, dims, 2, data + 1, 16, CountCall, &calls),
                         TF_DeleteTensor);
  EXPECT_EQ(calls, 2);
  data[1] = 0;
  EXPECT_THAT(Floats(copied), ElementsAre(2, 3, 4, 5));

  EXPECT_EQ(TF_NewTensor(TF_FLOAT, dims, 2, data, 15, CountCall, &calls), nullptr);
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(TF_DataTypeSize(TF_COMPLEX128), 16);
  EXPECT_EQ(TF_DataTypeSize(TF_STRING), 0);
}

TEST_F(Contract, StringLayout) {
  const std::string text(23, 'a');
  TF_TString string;
  TF_StringInit(&string);
  TF_StringCopy(&string, text.data(), 22);
  const auto* bytes = reinterpret_cast<const char*>(&string);
  EXPECT_EQ(bytes[0], 22 << 2);
  EXPECT_EQ(bytes + 1, text.substr(1));
  TF_StringCopy(&string, text.data(), 23);
  EXPECT_EQ(string.words[0], 23 << 2 | TF_TSTR_LARGE);
  EXPECT_GE(string.words[1], 23);
  EXPECT_EQ(reinterpret_cast<const char*>(string.words[2]), text);
  TF_StringAssignView(&string, text.data(), 5);
  EXPECT_EQ(string.words[0], 5 << 2 | TF_TSTR_VIEW);
  EXPECT_EQ(reinterpret_cast<const char*>(string.words[1]), text.data());
  TF_StringDealloc(&string);

  string.words[0] = size_t{12} << 32 | 3 << 2 | TF_TSTR_OFFSET;
  EXPECT_EQ(TF_StringGetSize(&string), 3);
  EXPECT_EQ(TF_StringGetDataPointer(&string), bytes + 12);
}

TEST_F(Contract, StringsGoInAndOut) {
  Start();
  const std::string texts[] = {"", {"a\0\xff", 3}, std::string(500, 'b'), "a view"};
  std::vector<TF_TString> strings(4);
  for (int index = 0; index < 4; ++index) {
    (index < 3 ? TF_StringCopy : TF_StringAssignView)(&strings[index], texts[index].data(),
                                                      texts[index].size());
  }
  // The tensor takes the strings over.
  const TensorPtr input = Make(TF_STRING, {4}, strings);
  const TensorPtr echo = Run({{"text", input}}, Output("echo"));
  ASSERT_EQ(TF_TensorByteSize(echo.get()), 4 * 24);
  for (int index = 0; index < 4; ++index) {
    const auto* item = static_cast<TF_TString*>(TF_TensorData(echo.get())) + index;
    EXPECT_EQ(std::string(TF_StringGetDataPointer(item), TF_StringGetSize(item)), texts[index]);
  }
}

TEST_F(Contract, DescribesOperations) {
  Start();
  EXPECT_EQ(Output("missing").oper, nullptr);
  const TF_Output branch = Output("branch", 1);
  EXPECT_STREQ(TF_OperationName(branch.oper), "branch");
  EXPECT_STREQ(TF_OperationOpType(branch.oper), "Switch");
  EXPECT_EQ(TF_OperationNumOutputs(branch.oper), 2);
  EXPECT_EQ(TF_OperationOutputType(branch), TF_FLOAT);
  std::vector<std::string> placeholders;
  size_t position = 0;
  while (TF_Operation* next = TF_GraphNextOperation(graph, &position)) {
    if (std::strcmp(TF_OperationOpType(next), "Placeholder") != 0) continue;
    placeholders.emplace_back(TF_OperationName(next));
  }
  EXPECT_THAT(placeholders, testing::UnorderedElementsAre("x", "text", "n"));
}

TEST_F(Contract, ImportsWhollyAndExtendsSessions) {
  EXPECT_EQ(Import(graph_def.substr(0, graph_def.size() - 1)), TF_INVALID_ARGUMENT);
  Start();
  ExpectUsable();
  EXPECT_EQ(Import(graph_def), TF_INVALID_ARGUMENT);
  EXPECT_EQ(Import(graph_def, "more"), TF_OK);
  EXPECT_THAT(Floats(Run({{"more/x", Row({2, 3})}}, Output("more/y"))), ElementsAre(5, 7));
  EXPECT_EQ(CodeOf({{"more/n", Int(-4)}}, Output("more/loop")), TF_OK);
}

TEST_F(Contract, FeedsAreFree) {
  Start();
  EXPECT_THAT(Floats(Run({{"doubled", Row({7})}}, Output("y"))), ElementsAre(8));
  EXPECT_THAT(Floats(Run({{"x", Row({1, 2, 3})}, {"n", Int(1)}}, Output("y"))),
              ElementsAre(3, 5, 7));
  const TensorPtr none = Run({{"x", Make<float>(TF_FLOAT, {0, 2}, {})}}, Output("y"));
  EXPECT_EQ(TF_Dim(none.get(), 0), 0);
}

TEST_F(Contract, ErrorCodes) {
  Start();
  const TensorPtr x = Row({1, 2});
  EXPECT_EQ(CodeOf({{"x", Int(1)}}, Output("y")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({}, Output("y")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"x", x}, {"x", x}}, Output("y")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"x", x}}, Output("branch", 0)), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"n", Int(2)}}, Output("gathered")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"n", Int(0)}}, Output("quotient")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"x", x}}, Output("y", 1)), TF_OUT_OF_RANGE);
  EXPECT_EQ(CodeOf({{"n", Int(1 << 25)}}, Output("square")), TF_RESOURCE_EXHAUSTED);
  TF_SetConfig(options, "\xff", 1, status);
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  ExpectUsable();
}

TEST_F(Contract, TimeoutOfARun) {
  Start();
  const TF_Buffer twenty_ms = {"\x10\x14", 2};
  EXPECT_EQ(CodeOf({{"n", Int(1)}}, Output("loop"), &twenty_ms), TF_DEADLINE_EXCEEDED);
  ExpectUsable();
}

TEST_F(Contract, TimeoutOfASession) {
  TF_SetConfig(options, "\x58\x14", 2, status);
  Start();
  EXPECT_EQ(CodeOf({{"n", Int(1)}}, Output("loop")), TF_DEADLINE_EXCEEDED);
}

TEST_F(Contract, OutputsOutliveInputsGraphAndSession) {
  Start();
  alignas(64) float data[] = {1, 2};
  const int64_t dims[] = {1, 2};
  int calls = 0;
  TF_Tensor* input = TF_NewTensor(TF_FLOAT, dims, 2, data, sizeof data, CountCall, &calls);
  const TF_Output x = Output("x");
  const TF_Output same = Output("same");
  TF_DeleteGraph(std::exchange(graph, nullptr));
  TF_Tensor* output = nullptr;
  TF_SessionRun(session, nullptr, &x, &input, 1, &same, &output, 1, nullptr, 0, nullptr, status);
  TensorPtr kept(output, TF_DeleteTensor);
  EXPECT_EQ(calls, 0);
  TF_DeleteTensor(input);
  TF_DeleteSession(std::exchange(session, nullptr), status);
  if (calls > 0) data[0] = 0;
  EXPECT_THAT(Floats(kept), ElementsAre(1, 2));
  kept.reset();
  EXPECT_EQ(calls, 1);
}

TEST_F(Contract, CloseCancels) {
  Start();
  ExpectUsable();
  for (int time = 0; time < 2; ++time) {
    TF_CloseSession(session, status);
    EXPECT_EQ(code(), TF_OK);
  }
  EXPECT_EQ(CodeOf({{"x", Row({1, 2})}}, Output("y")), TF_CANCELLED);
}

TEST_F(Contract, ManyThreadsShareASession) {
  Start();
  std::vector<std::jthread> callers;
  for (int size = 1; size <= 4; ++size) {
    callers.emplace_back([this, size] {
      const TensorPtr x = Row(std::vector<float>(size, size));
      TF_Tensor* input = x.get();
      const TF_Output feed = Output("x");
      const std::shared_ptr<TF_Status> own(TF_NewStatus(), TF_DeleteStatus);
      for (int run = 0; run < 100; ++run) {
        const TF_Output fetch = Output(run % 2 == 0 ? "doubled" : "y");
        TF_Tensor* output = nullptr;
        TF_SessionRun(session, nullptr, &feed, &input, 1, &fetch, &output, 1, nullptr, 0, nullptr,
                      own.get());
        ASSERT_EQ(Floats({output, TF_DeleteTensor}), std::vector<float>(size, 2 * size + run % 2));
      }
    });
  }
}

TEST_F(Contract, LoadsASavedModel) {
  const std::shared_ptr<TF_Buffer> meta(TF_NewBuffer(), TF_DeleteBuffer);
  ASSERT_EQ(Load(kFixtures + "saved_model", "serve", meta.get()), TF_OK) << TF_Message(status);
  EXPECT_THAT(std::string(static_cast<const char*>(meta->data), meta->length),
              HasSubstr("serving_default"));
  EXPECT_THAT(Floats(Run({{"x_in", Row({1, 2, 3})}}, Output("y_out"))), ElementsAre(22.5, 28.5));
  EXPECT_EQ(RunTarget("increment"), TF_OK);
  EXPECT_EQ(*static_cast<int32_t*>(TF_TensorData(Run({}, Output("counted")).get())), 1);
}

TEST_F(Contract, FailedLoadsLeaveTheGraphEmpty) {
  EXPECT_EQ(Load(kFixtures + "nowhere"), TF_NOT_FOUND);
  EXPECT_EQ(Load(kFixtures + "saved_model", "train"), TF_NOT_FOUND);
  CopyModel();
  std::string weights = Contents(scratch / kWeightsFile);
  weights.back() ^= 1;
  std::ofstream(scratch / kWeightsFile, std::ios::binary) << weights;
  EXPECT_EQ(Load(scratch), TF_DATA_LOSS);
  size_t position = 0;
  EXPECT_EQ(TF_GraphNextOperation(graph, &position), nullptr);

  ASSERT_EQ(Import(graph_def), TF_OK);
  EXPECT_EQ(Load(kFixtures + "saved_model"), TF_INVALID_ARGUMENT);
  EXPECT_NE(Output("x").oper, nullptr);
}

TEST_F(Safer, NullHandlesAreErrors) {
  EXPECT_EQ(TF_NewSession(nullptr, options, status), nullptr);
  EXPECT_EQ(CodeOf({}, {}), TF_INVALID_ARGUMENT);
  Start();
  EXPECT_EQ(CodeOf({}, Output("mistyped")), TF_INVALID_ARGUMENT);
  EXPECT_THAT(TF_Message(status), HasSubstr("TF_GraphOperationByName"));
  EXPECT_EQ(CodeOf({{"mistyped", Int(1)}}, Output("y")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(CodeOf({{"x", nullptr}}, Output("y")), TF_INVALID_ARGUMENT);
  EXPECT_EQ(RunTarget("mistyped"), TF_INVALID_ARGUMENT);
  EXPECT_EQ(TF_OperationNumOutputs(nullptr), 0);
  EXPECT_EQ(TF_Dim(Int(1).get(), 0), -1);
  const int64_t dims[] = {-1, int64_t{1} << 62, 8};
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, dims, 1, 4), nullptr);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, dims + 1, 2, 0), nullptr);
  EXPECT_EQ(TF_AllocateTensor(TF_FLOAT, nullptr, 0, SIZE_MAX), nullptr);
  ExpectUsable();
}

TEST_F(Safer, FetchedConstantsAreCopies) {
  Start();
  *static_cast<float*>(TF_TensorData(Run({}, Output("constant")).get())) = 9;
  EXPECT_THAT(Floats(Run({}, Output("constant"))), ElementsAre(1, 2, 3));
}

TEST_F(Safer, DamagedModelsNameTheFile) {
  CopyModel();
  fs::remove(scratch / "variables/variables.index");
  EXPECT_NE(Load(scratch), TF_OK);
  EXPECT_THAT(TF_Message(status), HasSubstr("variables.index"));
  fs::resize_file(scratch / "saved_model.pb", 100);
  EXPECT_NE(Load(scratch), TF_OK);
  EXPECT_THAT(TF_Message(status), HasSubstr("saved_model.pb"));
}

TEST_F(Safer, ModelsMayNotWrite) {
  Start();
  EXPECT_EQ(RunTarget("write"), TF_PERMISSION_DENIED);
  EXPECT_FALSE(fs::remove("written_by_model.txt"));
}

TEST_F(Safer, OneThreadMeansOneAndTimeoutsAlwaysHold) {
  const auto threads = [] {
    return std::distance(fs::directory_iterator("/proc/self/task"), fs::directory_iterator());
  };
  const auto before = threads();
  // One intra-op thread, inter-op -1, and 200 ms.
  const std::string config = "\x10\x01\x28" + std::string(9, '\xff') + "\x01\x58\xc8\x01";
  TF_SetConfig(options, config.data(), config.size(), status);
  Start();
  EXPECT_EQ(CodeOf({{"n", Int(1)}}, Output("loop")), TF_DEADLINE_EXCEEDED);
  EXPECT_LE(threads(), before);
}

TEST_F(Safer, PrintsNothing) {
  testing::internal::CaptureStderr();
  const TF_Code loaded = Load(kFixtures + "saved_model");
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(loaded, TF_OK);
}

}  // namespace
