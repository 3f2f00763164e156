// The passes on convolutional networks, with open batch and image sizes.
#include <gtest/gtest.h>

#include <cmath>

#include "absl/strings/match.h"
#include "tensor/elements.h"
#include "tests/compiler/trial.h"

namespace rillet {
namespace {

constexpr int64_t kChannels = 48;

Name Pad(Trial& t, const Name& x, const Shape& amounts) {
  return t.Op("Pad", {x, t.Constant(IntTensor(DType::kInt32, {4, 2}, amounts))});
}

Tensor Filter(Trial& t, int64_t side) { return t.Integers({side, side, kChannels, kChannels}, 1); }

Tensor Image(Trial& t) {
  return t.Integers({t.Between(1, 2), t.Between(1, 13), t.Between(1, 13), kChannels}, 1);
}

TEST(Padding, JoinsAWindowOnlyWhereThatChangesNothing) {
  int absorbed = 0;
  ForSeeds(100, [&](Trial& t) {
    Name x = t.Input({-1, -1, -1, kChannels});
    if (t.OneIn(2)) x = t.Op("Relu", {x});
    x = Pad(
        t, x,
        {0, t.OneIn(8), t.Between(0, 2), t.Between(0, 1), t.Between(0, 1), t.Between(0, 3), 0, 0});
    const int64_t stride = t.Between(1, 2);
    const char* padding = t.OneIn(5) ? "SAME" : "VALID";
    const Name y = t.OneIn(2) ? t.Conv(x, Filter(t, 2), stride, padding)
                              : t.Op(t.Any({"MaxPool", "MaxPool", "AvgPool"}), {x},
                                     {{"ksize", Attr::ListOf<int64_t>({1, 3, 3, 1})},
                                      {"strides", Attr::ListOf<int64_t>({1, stride, stride, 1})},
                                      {"padding", padding}});
    for (int run = 0; run < 3; ++run) {
      const OpCounts ops = t.Check({y}, {Image(t)}, 0);
      absorbed += !ops.empty() && !ops.contains("Pad");
    }
  });
  EXPECT_GT(absorbed, 20);
}

TEST(Blocks, AndStridesKeepEveryBit) {
  OpCounts seen;
  ForSeeds(80, [&](Trial& t) {
    const Name x = t.Input({-1, -1, -1, kChannels});
    std::vector<Name> outputs;
    // Only large images are done in bands.
    const bool large = t.OneIn(6);
    Name y = x;
    for (int64_t layers = t.Between(2, 4); layers > 0; --layers) {
      const int64_t stride = t.OneIn(4) ? 2 : 1, side = t.Any({3, 5, 7});
      Name next = (large ? layers % 2 == 0 : t.OneIn(3))
                      ? t.Conv(y, t.Integers({side, side, kChannels, 1}, 1), stride, "SAME",
                               "DepthwiseConv2dNative")
                      : t.Conv(y, Filter(t, t.OneIn(4) ? 2 : 1), stride);
      if (t.OneIn(2)) next = t.Op("BiasAdd", {next, t.Constant(t.Integers({kChannels}))});
      if (t.OneIn(large ? 5 : 2))
        next = t.Op("AddV2", {next, stride == 1 ? y : t.Conv(y, Filter(t, 1), stride, "VALID")});
      y = t.Op("Relu6", {next});
      if (t.OneIn(8)) outputs.push_back(y);
    }
    outputs.push_back(y);
    for (int run = 0; run < 3; ++run) {
      const Tensor image = run == 0 && large ? t.Integers({1, 90, 101, kChannels}, 1) : Image(t);
      for (const auto& [op, count] : t.Check(outputs, {image}, 0)) seen[op] += count;
    }
  });
  EXPECT_GT(seen["ConvBlock"], 5);
  EXPECT_GT(seen["StridedSlice"], 0);
  EXPECT_EQ(seen["AddV2"] + seen["Relu6"], 0);
}

TEST(Dilations, AreRestoredOnlyFromMatchingBlocks) {
  int restored = 0;
  ForSeeds(60, [&](Trial& t) {
    const Name x = t.Input({-1, 6, 6, kChannels});
    const auto table = [&](int64_t before, int64_t after) {
      return t.Constant(IntTensor(DType::kInt32, {2, 2}, Shape{before, after, before, after}));
    };
    const int64_t before = t.Between(0, 4);
    const Name spread = t.Op("SpaceToBatchND", {x, t.Ints({2, 3}), table(before, 6 - before)});
    const Name sums = t.Conv(spread, Filter(t, 2), 1, t.OneIn(6) ? "SAME" : "VALID");
    const Name y = t.Op("BatchToSpaceND", {sums, t.OneIn(6) ? t.Ints({3, 2}) : t.Ints({2, 3}),
                                           table(t.Between(0, before), t.Between(0, 4))});
    const Name biased = t.Op("Relu", {t.Op("BiasAdd", {y, t.Constant(t.Integers({kChannels}))})});
    for (const int64_t batch : {1, 2}) {
      const OpCounts ops = t.Check({biased}, {t.Integers({batch, 6, 6, kChannels})}, 0);
      restored += !ops.empty() && !ops.contains("SpaceToBatchND");
    }
  });
  EXPECT_GT(restored, 10);
}

TEST(Layout, ChannelsFirstNetworksAreTransposedOnlyAtTheirEnds) {
  ForSeeds(80, [&](Trial& t) {
    const Name x = t.Input({-1, kChannels, -1, -1});
    const auto conv = [&](const Name& y, int64_t stride) {
      // Converters from other frameworks put transposes around each convolution.
      if (t.OneIn(3))
        return t.Transpose(t.Conv(t.Transpose(y, {0, 2, 3, 1}), Filter(t, 2), stride),
                           {0, 3, 1, 2});
      return t.Op("Conv2D", {y, t.Constant(Filter(t, 2))},
                  {{"strides", Attr::ListOf<int64_t>({1, 1, stride, stride})},
                   {"padding", "SAME"},
                   {"data_format", "NCHW"}});
    };
    const auto vector = [&] { return t.Op("Exp", {t.Constant(t.Reals({kChannels}))}); };
    const bool miss = t.OneIn(4);
    Name y = conv(x, 1);
    for (int64_t layers = t.Between(2, 6); layers > 0; --layers) {
      switch (t.Between(0, 7)) {
        case 0:
          y = t.Op("BiasAdd", {y, vector()}, {{"data_format", "NCHW"}});
          break;
        case 1:
          y = t.Op("FusedBatchNormV3", {y, vector(), vector(), vector(), vector()},
                   {{"is_training", false}, {"data_format", "NCHW"}});
          break;
        case 2:
          y = t.Op("Tanh", {t.Op("AddV2", {y, conv(y, 1)})});
          break;
        case 3:
          y = conv(Pad(t, y, {0, 0, 0, 0, 1, 0, 0, 2}), 2);
          break;
        case 4:
          y = t.Op("Mul", {y, t.Op("Mean", {y, t.Ints({2, -1})}, {{"keep_dims", true}})});
          break;
        case 5:
          y = t.Op("ConcatV2", {y, t.Op("Tanh", {y}), t.Int(t.Any({0, 2, -1}))});
          break;
        case 6:
          y = t.Op("MaxPool", {y},
                   {{"ksize", Attr::ListOf<int64_t>({1, 1, 2, 3})},
                    {"strides", Attr::ListOf<int64_t>({1, 1, 1, 2})},
                    {"padding", "SAME"},
                    {"data_format", "NCHW"}});
          break;
        default:
          y = t.Op("Mul", {y, t.Constant(t.Reals({kChannels, 1, 1}))});
      }
      if (miss) y = t.Op("Cumsum", {y, t.Int(3)});
    }
    if (t.OneIn(2)) y = t.Op("Sum", {y, miss ? t.Ints({2}) : t.Ints({2, 3})});
    for (int run = 0; run < 2; ++run) {
      OpCounts ops = t.Check(
          {y}, {t.Reals({t.Between(1, 2), kChannels, t.Between(1, 7), t.Between(1, 7)})}, 1e-3);
      EXPECT_TRUE(miss || ops["Transpose"] <= 2) << t.plan();
    }
  });
}

TEST(Views, TransposesAreComposedAcrossJoinedAxes) {
  ForSeeds(60, [&](Trial& t) {
    const Name x = t.Input({-1, -1, -1, 5});
    const Name planes = t.Transpose(x, {0, 3, 1, 2});
    const bool miss = t.OneIn(3);
    const Name pixels = t.Op("Mul", {t.Size(x, 1), t.Size(x, 2)});
    const Name joined = t.Reshape(planes, miss ? std::vector{t.Size(x, 0), pixels, t.Int(5)}
                                               : std::vector{t.Size(x, 0), t.Int(5), pixels});
    const bool undone = t.OneIn(2);
    const Name y = t.Transpose(joined, undone ? Shape{0, 2, 1} : Shape{2, 0, 1});
    for (int run = 0; run < 4; ++run) {
      OpCounts ops =
          t.Check({y}, {t.Reals({t.Between(1, 3), t.Between(2, 4), t.Between(2, 4), 5})}, 0);
      EXPECT_EQ(ops["Transpose"], miss ? 2 : undone ? 0 : 1) << t.plan();
    }
  });
}

TEST(Views, WindowAttentionIsOneStepForOneImage) {
  ForSeeds(30, [&](Trial& t) {
    constexpr int64_t kWindows = 4, kTokens = 9;
    const Name x = t.Input({-1, 2, kTokens, 8});
    const int64_t padding = t.OneIn(4) ? 1 : 0;
    const Name scores = t.Op("BatchMatMulV2", {x, x}, {{"adj_y", true}});
    const Name split = t.Op("Reshape", {scores, t.Ints({-1, kWindows, 2, kTokens, kTokens})});
    const Name masked =
        t.Op("AddV2", {split, t.Constant(t.Integers({1, kWindows, 1, kTokens, kTokens}))});
    const Name weights =
        t.Op("Softmax", {t.Op("Reshape", {masked, t.Ints({-1, 2, kTokens, kTokens})})});
    const Name y = t.Op("BatchMatMulV2", {weights, Pad(t, x, {0, 0, 0, 0, 0, 0, 0, padding})});
    OpCounts ops = t.Check({y}, {t.Reals({kWindows, 2, kTokens, 8})}, 1e-5);
    EXPECT_EQ(ops["Attention"], 1) << t.plan();
    EXPECT_EQ(ops["Pad"], padding) << t.plan();
    t.Check({y}, {t.Reals({2 * kWindows, 2, kTokens, 8})}, 1e-5);
  });
}

TEST(Epilogues, TakeASpelledActivationAfterAOneDimensionalConvolution) {
  ForSeeds(5, [&](Trial& t) {
    const Name x = t.Op("ExpandDims", {t.Input({-1, -1, kChannels}), t.Int(-3)});
    const Name sums = t.Op("Squeeze", {t.Conv(x, t.Reals({1, 3, kChannels, kChannels}))},
                           {{"squeeze_dims", Attr::ListOf<int64_t>({-3})}});
    const Name tail = t.Op("Erfc", {t.Op("Mul", {t.Op("Neg", {sums}), t.Scalar(0.70710678F)})});
    const Name y = t.Op("Mul", {t.Op("Mul", {t.Scalar(0.5), sums}), tail});
    t.Check({y}, {t.Reals({t.Between(1, 2), 11, kChannels})}, 1e-5);
    EXPECT_TRUE(absl::StrContains(t.plan(), "activation=GeluErf")) << t.plan();
  });
}

TEST(Views, KeepTheElementsAndTheErrors) {
  ForSeeds(200, [&](Trial& t) {
    const Name x = t.Input({-1, -1, -1});
    Name y = x;
    for (int64_t steps = t.Between(1, 5); steps > 0; --steps) {
      const auto size = [&] {
        return t.Size(t.OneIn(2) ? x : y, static_cast<int>(t.Between(0, 2)));
      };
      switch (t.Between(0, 5)) {
        case 0:
          y = t.Transpose(y, t.Any({Shape{0, 2, 1}, Shape{1, 2, 0}, Shape{0, 1, 2}}));
          break;
        case 1:
          y = t.Reshape(y, {size(), t.Int(-1), t.OneIn(2) ? size() : t.Int(t.Any({1, 2}))});
          break;
        case 2:
          y = t.Reshape(y, {t.Op("Mul", {t.Size(y, 0), t.Size(y, 1)}), t.Int(1), size()});
          break;
        case 3:
          y = t.Op("StridedSlice",
                   {y, t.Ints({0, t.Between(-3, 3)}),
                    t.Op("Pack", {size(), t.Op("Sub", {size(), t.Int(1)})}), t.Ints({1, 1})});
          break;
        case 4:
          y = t.Op("AddV2", {y, t.Op("Fill", {t.Op("Pack", {size()}), t.Scalar(1)})});
          break;
        default:
          y = t.Op("ConcatV2", {y, t.OneIn(2) ? x : y, t.Int(t.Any({0, 1}))});
      }
    }
    for (int run = 0; run < 6; ++run)
      t.Check({y}, {t.Reals({t.Between(0, 4), t.Between(1, 4), t.Between(1, 4)})}, 0);
  });
}

TEST(Views, KeepTheChecksThatTheirSizesWaitedFor) {
  ForSeeds(10, [&](Trial& t) {
    const Name x = t.Input({-1, -1, 4});
    const Name check = t.Op("CheckNumerics", {x}, {{"message", ""}});
    const Name flat = t.OneIn(2) ? x : t.Reshape(x, {t.Int(-1), t.Int(4)});
    const Name y = t.Op("Reshape", {flat, t.Op("Shape", {x, "^" + check})});
    Tensor input = t.Reals({2, 3, 4});
    EXPECT_EQ(t.Check({y}, {input}, 0)["Reshape"], 0) << t.plan();
    *input.data<float>() = NAN;
    EXPECT_TRUE(t.Check({y}, {input}, 0).empty());
  });
}

TEST(Layout, KeepsTheShapesOfOperandsThatAreNotBroadcast) {
  ForSeeds(10, [&](Trial& t) {
    const Name x = t.Input({1, 1, 1, 4}), other = t.Input({1, 6, 1, 1});
    const Name image = t.Transpose(t.Conv(x, t.Integers({1, 1, 4, 6})), {0, 3, 1, 2});
    const Name operand = t.OneIn(2) ? other : t.Constant(t.Integers({1, 6, 1, 1}));
    t.Check({t.Op(t.Any({"AddN", "ClipByValue"}), {image, operand, operand})},
            {t.Integers({1, 1, 1, 4}), t.Integers({1, 6, 1, 1})}, 0);
  });
}

}  // namespace
}  // namespace rillet
