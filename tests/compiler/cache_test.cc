// That a decoding loop never copies its key-value cache. tests/ops/decoding.py has the answers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "device/cpu_device.h"
#include "exec/profile.h"
#include "tests/graphs/graph_builder.h"
#include "tests/support/compare.h"

namespace rillet {
namespace {

using testing::Contains;
using testing::IsSubsetOf;

constexpr int32_t kBatch = 2;
constexpr int32_t kPositions = 256;
constexpr int32_t kWidth = 64;
const Shape kKeys = {kBatch, kPositions, kWidth};

class CacheTest : public testing::Test {
 protected:
  // Gives the next cache.
  using Step = std::function<std::string(const std::string& cache)>;

  std::string Ints(std::initializer_list<int32_t> values, const Shape& shape) {
    return enter_(g_.Constant(Tensor::Of<int32_t>(shape, values)), DType::kInt32);
  }
  std::string Int(int32_t value) { return Ints({value}, {}); }
  std::string Vector(std::initializer_list<int32_t> values) {
    return Ints(values, {std::ssize(values)});
  }
  // The pass's number at the last axis but one, and 0 elsewhere.
  std::string Position(int rank) {
    std::vector<std::string> terms(rank, Int(0));
    terms[rank - 2] = index_;
    return g_.Op("Pack", terms, {{"T", DType::kInt32}, {"N", rank}});
  }
  std::string Slice(const std::string& x, const std::string& begin, const std::string& size) {
    return g_.Op("Slice", {x, begin, size}, {{"Index", DType::kInt32}});
  }
  // One position of keys. Its place in the input depends on the pass, as a token's does.
  std::string Row() {
    const std::string begin = g_.Op("Pack", {index_, Int(0)}, {{"T", DType::kInt32}, {"N", 2}});
    const std::string row = Slice(enter_(rows_, DType::kFloat32), begin, Vector({1, -1}));
    return g_.Op("Transpose",
                 {g_.Op("Reshape", {row, Vector({-1, kBatch, kWidth})}), Vector({1, 0, 2})});
  }
  // One position that depends on all of `keys`.
  std::string Attend(const std::string& keys) {
    return g_.Op("AddV2", {g_.Op("Mean", {keys, Int(1)}, {{"keep_dims", true}}), Row()});
  }
  std::string Update(const std::string& whole, const std::string& part, int rank = 3) {
    return g_.Op("XlaDynamicUpdateSlice", {whole, part, Position(rank)},
                 {{"Tindices", DType::kInt32}});
  }
  std::string Join(const std::string& past, const std::string& row) {
    return g_.Op("ConcatV2", {past, row, Int(1)}, {{"N", 2}});
  }
  std::string Stack(const std::string& a, const std::string& b, int axis) {
    return g_.Op("Pack", {a, b}, {{"N", 2}, {"axis", axis}});
  }
  std::pair<std::string, std::string> Unstack(const std::string& x, int axis) {
    const std::string parts = g_.Op("Unpack", {x}, {{"num", 2}, {"axis", axis}});
    return {parts, parts + ":1"};
  }

  // A copy is either allocated, or made in the arena by a step that handles that many bytes.
  void ExpectNoCopies(const Shape& shape, const Step& step) {
    const std::string first = g_.Input();
    const std::string count = g_.Input(DType::kInt32);
    const std::string last =
        g_.Loop(first, count, [&](const auto& index, const auto& cache, const auto& enter) {
          index_ = index;
          enter_ = enter;
          return step(cache);
        });
    const Request request = {{first, rows_, count}, {last}};
    const auto feeds = [&](int32_t passes) {
      return std::vector{RandomTensor(shape), RandomTensor({30, kBatch * kWidth}, 2),
                         Tensor::Scalar(passes)};
    };
    // Only a device with a limit counts its allocations.
    const std::shared_ptr<Device> device = OpenCpuDevice({.threads = 1, .memory_limit = 1 << 30});
    Session session(g_.graph(), {.device = device});
    EXPECT_EQ(Differences(session.Run(request, feeds(9))[0],
                          g_.Open(1, /*optimize=*/false)->Run(request, feeds(9))[0],
                          {.rtol = 0, .atol = 1e-5}),
              "");

    const auto allocations = [&](int32_t passes) {
      const Allocator& allocator = device->allocator({.on_host = true});
      const uint64_t before = allocator.Stats().value().allocations;
      session.Run(request, feeds(passes));
      return allocator.Stats().value().allocations - before;
    };
    // Each pass allocates the slice in Row(), whose start is known only then, and nothing else.
    EXPECT_EQ(allocations(30), allocations(10) + 20);

    Profile profile;
    session.Run(request, feeds(30), {.profile = &profile.root()});
    std::set<std::string> large;
    for (const StepProfile& outer : profile.root().children) {
      for (const StepProfile& inner : outer.children) {
        if (inner.bytes / inner.calls >= kKeys.elements() * sizeof(float)) large.insert(inner.op);
      }
    }
    EXPECT_THAT(large, Contains(testing::EndsWith("Mean")));
    EXPECT_THAT(large, IsSubsetOf({"Mean", "XlaDynamicUpdateSlice", "TensorScatterUpdate"}));
  }

  GraphBuilder g_;
  const std::string rows_ = g_.Input();
  // Of the loop that is being written.
  std::string index_;
  GraphBuilder::Enter enter_;
};

TEST_F(CacheTest, IsUpdatedInPlace) {
  ExpectNoCopies(kKeys, [&](const std::string& keys) { return Update(keys, Attend(keys)); });
}

TEST_F(CacheTest, IsScatteredToInPlace) {
  ExpectNoCopies(kKeys, [&](const std::string& keys) {
    const std::string row = g_.Op("Reshape", {Attend(keys), Vector({kBatch, kWidth})});
    const std::string places =
        g_.Op("Pack", {Int(0), index_, Int(1), index_}, {{"T", DType::kInt32}, {"N", 4}});
    const std::string pairs = g_.Op("Reshape", {places, Vector({2, 2})}, {{"T", DType::kInt32}});
    return g_.Op("TensorScatterUpdate", {keys, pairs, row}, {{"Tindices", DType::kInt32}});
  });
}

TEST_F(CacheTest, ThatIsStackedAsKerasHubDoesIsUpdatedInPlace) {
  ExpectNoCopies({kBatch, 2, 2, kPositions, kWidth}, [&](const std::string& cache) {
    std::string row = Row();
    const auto layer = [&](const std::string& pair) {
      auto [keys, values] = Unstack(pair, 1);
      keys = Update(keys, row);
      values = Update(values, Attend(keys));
      row = Attend(values);
      return Stack(keys, values, 1);
    };
    const auto [lower, upper] = Unstack(cache, 1);
    const std::string first = layer(lower);
    return Stack(first, layer(upper), 1);
  });
}

TEST_F(CacheTest, ThatIsJoinedAsHuggingFaceDoesIsUpdatedInPlace) {
  ExpectNoCopies({2, kBatch, kPositions, kWidth}, [&](const std::string& cache) {
    const auto [past_keys, past_values] = Unstack(cache, 0);
    const std::string keys = Join(past_keys, Row());
    const std::string both = Stack(keys, Join(past_values, Attend(keys)), 0);
    return Update(Slice(both, Vector({0, 0, 0, 0}), Vector({-1, -1, kPositions, -1})),
                  Slice(both, Vector({0, 0, kPositions, 0}), Vector({-1, -1, 1, -1})), 4);
  });
}

}  // namespace
}  // namespace rillet
