#include "base/symbols.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "compiler/import/lower.h"
#include "compiler/pipeline.h"
#include "compiler/program.h"
#include "device/cpu_device.h"
#include "graph/op.h"
#include "graph/resources.h"
#include "tensor/elements.h"
#include "tests/compiler/trial.h"

namespace rillet {
namespace {

// A formula, with what it gives for several choices of the unknown sizes.
struct Sample {
  int64_t symbol;
  std::array<int64_t, 12> values;
};

TEST(Symbols, AreEqualOnlyWhereTheSizesAlwaysAre) {
  int proofs = 0;
  ForSeeds(200, [&](Trial& t) {
    Symbols symbols;
    std::vector<Sample> samples;
    for (const int64_t least : {0, 2}) {
      Sample& size = samples.emplace_back(symbols.Fresh(least));
      for (int64_t& value : size.values) value = t.Between(least, 40);
    }
    for (int step = 0; step < 30; ++step) {
      const Sample a = samples[t.Between(0, std::ssize(samples) - 1)];
      Sample b = samples[t.Between(0, std::ssize(samples) - 1)];
      const int64_t op = t.Between(0, 4);
      if (op == 3 || t.OneIn(2)) b.values.fill(b.symbol = t.Between(1, 3));
      Sample result = {op == 0   ? symbols.Add(a.symbol, b.symbol)
                       : op == 1 ? symbols.Subtract(a.symbol, b.symbol)
                       : op == 2 ? symbols.Multiply(a.symbol, b.symbol)
                       : op == 3 ? symbols.FloorDivide(a.symbol, b.symbol)
                                 : symbols.Quotient(a.symbol, b.symbol)};
      if (result.symbol == Symbols::kNothing || (op == 4 && std::ranges::count(b.values, 0) > 0))
        continue;
      for (size_t i = 0; i < result.values.size(); ++i) {
        const int64_t x = a.values[i], y = b.values[i];
        result.values[i] = op == 0   ? x + y
                           : op == 1 ? x - y
                           : op == 2 ? x * y
                                     : x / y - (x % y < 0);
        EXPECT_TRUE(op != 4 || x % y == 0);
        EXPECT_GE(result.values[i], symbols.LowerBound(result.symbol).value_or(result.values[i]));
        EXPECT_TRUE(IsSymbol(result.symbol) || result.symbol == result.values[i]);
      }
      for (const Sample& other : samples) {
        if (other.symbol != result.symbol) continue;
        EXPECT_EQ(other.values, result.values);
        ++proofs;
      }
      if (std::ranges::all_of(result.values,
                              [](int64_t value) { return std::abs(value) < 1 << 20; }))
        samples.push_back(result);
    }
  });
  EXPECT_GT(proofs, 500);
}

TEST(Symbols, TwoStridesInTurnAreOne) {
  Symbols symbols;
  const Symbols::Scope scope(symbols);
  const int64_t side = symbols.Fresh();
  const int64_t padded_then_valid = DivideOpenDim(AddDims(side, 2), -1, 2);
  EXPECT_EQ(padded_then_valid, DivideOpenDim(side, 1, 2));
  EXPECT_EQ(DivideOpenDim(padded_then_valid, 1, 2), DivideOpenDim(side, 3, 4));
  EXPECT_NE(DivideOpenDim(side, 0, 2), DivideOpenDim(side, 1, 2));
}

TEST(Symbols, BroadcastGivesOneOnlyIfItCannotBeOne) {
  Symbols symbols;
  const Symbols::Scope scope(symbols);
  const int64_t any = symbols.Fresh(), other = symbols.Fresh(), wide = symbols.Fresh(2);
  EXPECT_EQ(BroadcastShapes({any, any, any, any, 1}, {any, other, wide, 5, other}),
            Shape({any, kUnknownDim, wide, 5, other}));
}

// The rows of `x` that `chosen` picks.
Name Chosen(Trial& t, const Name& x, const Name& chosen) {
  return t.Op("GatherV2", {x, t.Reshape(t.Op("Where", {chosen}), {t.Int(-1)}), t.Int(0)});
}

TEST(Symbols, LeaveTheMissingSizeOfAReshapeOpenIfAZeroWouldChangeIt) {
  ForSeeds(40, [&](Trial& t) {
    const Name x = t.Input({3, 4, 6}), chosen = t.Input({3}, DType::kBool);
    const Name wanted = t.Input({}, DType::kInt32);
    const Name rows = Chosen(t, x, chosen), count = t.Size(rows, 0);
    const Name source = t.OneIn(2) ? rows : t.Op("Tile", {rows, t.Ints({2, 1, 1})});
    const Name y = t.Reshape(
        source, {t.Op("Mul", {count, t.Int(t.Any({1, 2, 4}))}), t.OneIn(4) ? wanted : t.Int(-1)});
    const Name sums = t.Op("Exp", {t.Op("Sum", {y, t.Int(0)})});
    for (const bool any : {false, true}) {
      t.Check({sums, t.Op("Shape", {y})},
              {t.Integers({3, 4, 6}), Tensor::Of<bool>({3}, {any, false, any}),
               Tensor::Scalar(any ? -1 : 5)},
              1e-6);
    }
  });
}

TEST(Symbols, FollowPoolingAcrossChannels) {
  Trial t(1);
  const Name x = t.Input({-1, -1, -1, -1});
  const Attr group = Attr::ListOf<int64_t>({1, 1, 1, 3});
  const Name y = t.Op("MaxPool", {x}, {{"ksize", group}, {"strides", group}, {"padding", "VALID"}});
  t.Check({t.Op("Shape", {y})}, {t.Reals({2, 4, 5, 6})}, 0);
}

TEST(Symbols, FollowAWindowThatDoesNotFit) {
  ForSeeds(30, [&](Trial& t) {
    const Name x = t.Input({1, -1, 9, 2});
    const int64_t stride = t.Between(2, 3);
    const Name same = t.Conv(x, t.Integers({1, 1, 2, 2}), stride);
    const Name valid = t.Conv(x, t.Integers({t.Between(3, 7), 1, 2, 2}), stride, "VALID");
    const Name rows = t.Op("AddV2", {t.Size(valid, 1), t.Int(t.Any({1, 2}))});
    for (int64_t height = 2; height < 8; ++height)
      t.Check({same, valid, rows}, {t.Integers({1, height, 9, 2})}, 0);
  });
}

TEST(Patterns, KeepDeclaredAndSmallSizesAndSayWhichAreEqual) {
  const std::vector<Tensor> feeds = {Tensor(DType::kInt32, {4, 9}),
                                     Tensor(DType::kFloat32, {1, 9, 8}),
                                     Tensor(DType::kFloat32, {4, 0, 8})};
  EXPECT_EQ(PatternOf(feeds, {{Shape{-1, 9}, Shape{-1, -1, -1}, std::nullopt}}),
            FeedPattern({{-1, 9}, {1, -2, -3}, {-1, 0, 8}}));
}

TEST(Programs, AreFusedBeforeAnySizeIsKnown) {
  Trial t(1);
  const Name x = t.Input({-1, -1, 64});
  const Name q = t.Op("Relu", {t.Op("AddV2", {t.Dense(x, t.Reals({64, 64})), x})});
  const Name weights = t.Op("Softmax", {t.Op("BatchMatMulV2", {q, x}, {{"adj_y", true}})});
  const Name y = t.Op("Exp", {t.Op("Neg", {t.Op("BatchMatMulV2", {weights, x})})});

  const auto device = OpenCpuDevice({.threads = 1});
  Resources resources;
  const ModelContext model = {*device, resources};
  Symbols symbols;
  const Symbols::Scope scope(symbols);
  const Fact arg = {DType::kFloat32, Shape{symbols.Fresh(2), symbols.Fresh(2), 64}};
  Graph graph = Simplify(Lower(t.builder().source(), {{x}, {y}}, {&arg.dtype, 1}, true), {&arg, 1},
                         {FoldedVariables(), model, RunControl()});
  EXPECT_TRUE(FuseSymbolically(graph, Driver(PassOptions(), {model})));
  std::vector<std::string_view> ops;
  for (const auto& node : graph.nodes()) {
    if (node->op->prepare != nullptr) ops.push_back(node->op->name);
  }
  EXPECT_EQ(ops, std::vector<std::string_view>(
                     {"_RilletMatMul", "_RilletAttention", "_RilletElementwise"}));
}

TEST(Programs, GiveTheSameBitsWhateverRanBefore) {
  Trial t(1);
  const Name x = t.Input({-1, -1, 64});
  const Name q = t.Op("Tanh", {t.Dense(x, t.Reals({64, 64}))});
  const Name weights = t.Op("Softmax", {t.Op("BatchMatMulV2", {q, x}, {{"adj_y", true}})});
  const Request request = {{x}, {t.Op("BatchMatMulV2", {weights, x})}};
  const auto veteran = t.builder().Open(2);
  for (int run = 0; run < 30; ++run) {
    const std::vector<Tensor> feeds = {t.Reals({t.Between(1, 4), t.Between(1, 30), 64})};
    EXPECT_TRUE(
        Identical(veteran->Run(request, feeds)[0], t.builder().Open(2)->Run(request, feeds)[0]));
  }
}

TEST(Passes, CanBeDisabledByName) {
  Trial t(1);
  const Name x = t.Input({-1, 4});
  const Request request = {{x}, {t.Op("Exp", {t.Op("Neg", {x})})}};
  const auto steps = [&](const char* passes) {
    Session session(t.builder().graph(),
                    {.device = OpenCpuDevice({.threads = 1}), .passes = passes});
    return session.DescribePlan(request, {{t.Reals({2, 4})}}).size();
  };
  EXPECT_EQ(steps("verify"), 1);
  EXPECT_EQ(steps("disable=elementwise"), 2);
  EXPECT_THROW(steps("disable=weights"), Error);
  EXPECT_THROW(steps("fast"), Error);
}

}  // namespace
}  // namespace rillet
