#include "absl/strings/str_replace.h"
#include "formats/config.h"
#include "formats/file.h"
#include "formats/npy.h"
#include "tensor/elements.h"
#include "tests/formats/fixtures.h"

namespace rillet {
namespace {

TEST(Npy, ReadsEveryOrderAndVersionAndWritesWhatNumPyDoes) {
  for (const std::string dtype : {"int8", "uint16", "int32", "uint64", "float16", "float32",
                                  "float64", "complex64", "complex128", "bool", "string"}) {
    const std::string bytes = ReadFile(Fixture("npy/" + dtype + ".npy"));
    const Tensor tensor = ReadNpy(bytes);
    EXPECT_EQ(DTypeName(tensor.dtype()), dtype);
    EXPECT_TRUE(Identical(ReadNpy(ReadFile(Fixture("npy/" + dtype + "_odd.npy"))), tensor))
        << dtype;
    EXPECT_EQ(WriteNpy(tensor), bytes);
  }
  const Tensor texts = Tensor::Of<std::string>({2, 2}, {"", {"a\0b", 3}, "né", "😀"});
  EXPECT_TRUE(Identical(ReadNpy(ReadFile(Fixture("npy/string.npy"))), texts));
}

TEST(Npy, KeepsScalarsVectorsAndEmptyTensors) {
  for (const Tensor& tensor : {Tensor::Scalar(1.5), Tensor::Of<int>({2}, {1, -2}),
                               Tensor(DType::kString, {0, 3}), Tensor::Scalar(std::string())}) {
    EXPECT_TRUE(Identical(ReadNpy(WriteNpy(tensor)), tensor));
  }
  Tensor half(DType::kBFloat16, {});
  *half.data<uint16_t>() = 0x3FC0;
  EXPECT_EQ(ReadNpy(WriteNpy(half)).scalar<float>(), 1.5F);
}

TEST(Npy, RefusesToCutAString) {
  ExpectFailure([] { WriteNpy(Tensor::Of<std::string>({2}, {"long", {"a\0", 2}})); },
                Code::kInvalidArgument, {"NUL"});
}

TEST(Npy, RefusesWhatItCannotRead) {
  const std::string bytes = ReadFile(Fixture("npy/int32.npy"));
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(Guard([&] { return ReadNpy(bytes.substr(0, size)); }).ok()) << size;
  }
  const auto changed = [&](const char* from, const char* to) {
    return [=] { ReadNpy(absl::StrReplaceAll(bytes, {{from, to}})); };
  };
  ExpectFailure(changed("'<i4'", "'|O' "), Code::kInvalidArgument, {"Python objects"});
  ExpectFailure(changed("'<i4'", "[(a)]"), Code::kInvalidArgument, {"structured"});
  ExpectFailure(changed("'<i4'", "'<M8'"), Code::kInvalidArgument, {"M8"});
  ExpectFailure(changed("(2, 3, 4)", "(2,-3, 4)"), Code::kInvalidArgument, {"-3"});
  ExpectFailure(changed("(2, 3, 4), }    ", "(99999999999,),}"), Code::kDataLoss, {"truncated"});
  ExpectFailure([] { ReadNpy(kLfsPointer); }, Code::kInvalidArgument, {"Git LFS"});
}

TEST(Config, ReadsWhatTensorFlowWrote) {
  const SessionConfig config = ParseSessionConfig(ReadFile(Fixture("config.pb")));
  EXPECT_EQ(config.intra_op_threads, 3);
  EXPECT_EQ(config.inter_op_threads, 5);
  EXPECT_EQ(config.timeout_ms, 7);
  EXPECT_EQ(config.gpu_count, 0);
  EXPECT_EQ(config.gpu_memory_fraction, 0.25);
  EXPECT_EQ(config.visible_gpus, "0,2");
  EXPECT_FALSE(ParseSessionConfig("").gpu_count);

  const RunConfig run = ParseRunConfig(ReadFile(Fixture("run_options.pb")));
  EXPECT_EQ(run.timeout_ms, 11);
  EXPECT_TRUE(run.trace);
  ExpectFailure([] { ParseSessionConfig("\xff"); }, Code::kInvalidArgument, {"ConfigProto"});
}

}  // namespace
}  // namespace rillet
