// What a warm run allocates must not depend on how many steps or iterations it has.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "device/cpu_device.h"
#include "formats/model_files.h"
#include "tests/graphs/graph_builder.h"
#include "tests/ops/fixture.h"

namespace {
// Every tensor that owns memory is counted too, through its reference count.
std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> allocated_bytes = 0;
}  // namespace

void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  allocated_bytes += static_cast<int64_t>(bytes);
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace rillet {
namespace {

int64_t WarmAllocations(Session& session, const Request& request,
                        const std::vector<Tensor>& feeds) {
  const std::shared_ptr<Callable> callable = session.Find(request);
  std::vector<Tensor> fetches(request.fetches.size());
  callable->Run(feeds, fetches, {});
  const int64_t before = allocations;
  callable->Run(feeds, fetches, {});
  return allocations - before;
}

int64_t AllocationsOfBlocks(int blocks, bool optimize) {
  GraphBuilder g;
  const std::string input = g.Input();
  const std::string weights = g.Constant(RandomTensor({16, 16}));
  const std::string zero = g.Constant(Tensor::Scalar(0));
  const std::string swap = g.Constant(Tensor::Of<int32_t>({2}, {1, 0}));
  const std::string shape = g.Constant(Tensor::Of<int32_t>({2}, {2, 16}));
  std::string x = input;
  for (int block = 0; block < blocks; ++block) {
    const std::string dense = g.Op("Relu", {g.Op("MatMul", {x, weights})});
    const std::string centred = g.Op("Sub", {dense, g.Op("Mean", {dense, zero})});
    const std::string mixed = g.Op("Reshape", {g.Op("Transpose", {centred, swap}), shape});
    x = g.Op("Softmax", {g.Op("Mul", {mixed, x})});
  }
  return WarmAllocations(*g.Open(1, optimize), {{input}, {x}}, {RandomTensor({2, 16})});
}

TEST(WarmRun, AllocatesOnlyItsFetch) {
  EXPECT_EQ(AllocationsOfBlocks(1, true), 1);
  EXPECT_EQ(AllocationsOfBlocks(100, true), 1);
}

TEST(WarmRun, OfConvolutionsAndPoolingsAllocatesOnlyItsFetch) {
  GraphBuilder g;
  const std::string input = g.Input();
  const Attr two = Attr::ListOf<int64_t>({1, 2, 2, 1});
  const auto conv = [&](const char* op, const std::string& x, const Shape& filter) {
    return g.Op(op, {x, g.Constant(RandomTensor(filter))},
                {{"strides", Attr::ListOf<int64_t>({1, 1, 1, 1})}, {"padding", "SAME"}});
  };
  const auto pool = [&](const char* op, const std::string& x) {
    return g.Op(op, {x}, {{"ksize", two}, {"strides", two}, {"padding", "SAME"}});
  };
  std::string x = pool("MaxPool", conv("Conv2D", input, {3, 3, 3, 8}));
  x = pool("AvgPool", conv("DepthwiseConv2dNative", x, {3, 3, 8, 4}));
  x = conv("Conv2D", conv("Conv2D", x, {3, 3, 32, 40}), {1, 1, 40, 48});
  EXPECT_EQ(WarmAllocations(*g.Open(), {{input}, {x}}, {RandomTensor({1, 32, 32, 3})}), 1);
}

TEST(WarmRun, IsCountedWhenItDoesAllocate) { EXPECT_GT(AllocationsOfBlocks(100, false), 100); }

TEST(Lists, GrowInALoopWithoutBeingCopied) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string count = g.Input(DType::kInt32);
  const std::string any = g.Constant(Tensor::Scalar(-1));
  const std::string empty =
      g.Op("EmptyTensorList", {any, any},
           {{"element_dtype", DType::kFloat32}, {"shape_type", DType::kInt32}});
  const std::string list = g.Loop("TensorListPushBack", empty, x, count, DType::kVariant,
                                  {{"element_dtype", DType::kFloat32}});
  const Request request = {{x, count}, {g.Op("TensorListLength", {list})}};
  const auto session = g.Open();
  const auto bytes_for = [&](int32_t length) {
    const int64_t before = allocated_bytes;
    EXPECT_EQ(
        session->Run(request, {{RandomTensor({8}), Tensor::Scalar(length)}})[0].scalar<int32_t>(),
        length);
    return allocated_bytes - before;
  };
  bytes_for(1);
  EXPECT_LT(bytes_for(4096), 5 * bytes_for(1024));
}

TEST(Loops, ThatReadWhatTheyWriteAreLinear) {
  const std::vector<OpCase> cases = ReadFixture("tests/fixtures/ops/long_loops.gz");
  ASSERT_FALSE(cases.empty());
  for (const OpCase& test : cases) {
    for (const bool optimize : {false, true}) {
      const auto graph = std::make_shared<SharedGraph>();
      graph->source = ParseGraphDef(test.graph_def);
      // Tensors are not counted, but this has no room for a copy of the largest, of 512 KiB.
      const auto device = OpenCpuDevice({.threads = 1, .memory_limit = 900 << 10});
      Session session(graph, {.device = device, .optimize = optimize});
      const auto bytes_for = [&](int32_t passes) {
        const int64_t before = allocated_bytes;
        session.Run(test.runs[0].request, {{Tensor::Scalar(passes)}});
        return allocated_bytes - before;
      };
      bytes_for(2);
      EXPECT_LT(bytes_for(1024), 5 * bytes_for(256))
          << test.name << (optimize ? ", optimised" : "");
    }
  }
}

TEST(WarmRun, OfALoopAllocatesNothingPerIteration) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string count = g.Input(DType::kInt32);
  const Request request = {{x, count}, {g.Loop("AddV2", x, x, count)}};
  const auto session = g.Open();
  EXPECT_EQ(WarmAllocations(*session, request, {RandomTensor({8}), Tensor::Scalar(1000)}),
            WarmAllocations(*session, request, {RandomTensor({8}), Tensor::Scalar(10)}));
}

}  // namespace
}  // namespace rillet
