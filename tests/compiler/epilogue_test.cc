// What follows a product. Its weights are large enough to be packed, and hold whole numbers, so any
// change in the order or the kind of the arithmetic shows.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "tests/compiler/trial.h"

namespace rillet {
namespace {

constexpr int64_t kChannels = 48;

// A product that keeps the shape of its input, and feeds for it.
struct Layer {
  explicit Layer(Trial& t) : t(t), image(t.OneIn(2)) {
    x = t.Input(image ? Shape{-1, -1, -1, kChannels} : Shape{-1, -1, kChannels});
  }

  Name Product(const Name& input) const {
    if (!image) return t.Dense(input, t.Integers({kChannels, kChannels}));
    if (t.OneIn(3))
      return t.Conv(input, t.Integers({7, 7, kChannels, 1}), 1, "SAME", "DepthwiseConv2dNative");
    return t.Conv(input, t.Integers({t.Between(1, 2), 1, kChannels, kChannels}));
  }
  Tensor Feed() const {
    Shape shape = {t.Between(1, 3), t.Between(1, 9), kChannels};
    if (image) shape.Insert(1, t.Between(1, 6));
    return t.Integers(shape);
  }
  Name Vector(float value) const {
    Tensor vector = t.Integers({kChannels});
    for (float& each : vector.values<float>()) each = each == 0 ? 1 : value;
    return t.Constant(vector);
  }

  Trial& t;
  const bool image;
  Name x;
};

Name AwkwardStep(const Layer& layer, const Name& y) {
  Trial& t = layer.t;
  const float value = t.Any({41.F, 12582912.F, -12582912.F, 0.1F, 0.F, 0.25F, -2.F, 3e37F, 7.F});
  const auto either_way = [&](const char* op, const Name& other) {
    return t.OneIn(4) ? t.Op(op, {other, y}) : t.Op(op, {y, other});
  };
  switch (t.Between(0, 8)) {
    case 0:
    case 1:
      return either_way(t.Any({"AddV2", "Add", "Sub"}),
                        t.OneIn(2) ? t.Scalar(value) : layer.Vector(value));
    case 2:
      return t.Op("BiasAdd", {y, layer.Vector(value)});
    case 3:
    case 4:
      return either_way(t.Any({"Mul", "RealDiv"}), t.Scalar(value));
    case 5: {
      // It looks like a batch norm, but its last bit matters.
      const Name scaled = t.Op(t.Any({"Mul", "RealDiv"}), {y, layer.Vector(value)});
      const Name shifted = t.Op("AddV2", {scaled, layer.Vector(3)});
      return t.OneIn(2) ? t.Op("Floor", {shifted})
                        : t.Op("Cast", {t.Op("GreaterEqual", {shifted, t.Scalar(4)})},
                               {{"DstT", DType::kFloat32}});
    }
    case 6:
      return either_way(t.Any({"AddV2", "Sub"}), t.Op("Mul", {layer.x, t.Scalar(value)}));
    case 7:
      return t.Op("Reshape", {t.Op("Reshape", {y, t.Ints({-1, kChannels})}), t.Op("Shape", {y})});
    default:
      return t.Op(t.Any({"Relu", "Relu6", "Floor", "Neg"}), {y});
  }
}

TEST(Epilogues, KeepTheGraphsArithmeticToTheBit) {
  int single_steps = 0;
  ForSeeds(400, [&](Trial& t) {
    const Layer layer(t);
    Name y = layer.Product(layer.x);
    if (t.OneIn(2)) y = t.Op("Mul", {y, t.Scalar(0.125F)});
    std::vector<Name> outputs;
    for (int64_t steps = t.Between(1, 5); steps > 0; --steps) {
      if (t.OneIn(12)) outputs.push_back(y);
      y = AwkwardStep(layer, y);
    }
    outputs.push_back(y);
    for (int run = 0; run < 2; ++run)
      single_steps += t.Check(outputs, {layer.Feed()}, 0).size() == 2;
  });
  EXPECT_GT(single_steps, 20);
}

Name BatchNorm(const Layer& layer, const Name& y) {
  Trial& t = layer.t;
  const auto vector = [&] { return t.Constant(t.Reals({kChannels})); };
  const Name variance = t.Op("Exp", {vector()});
  if (layer.image && t.OneIn(2)) {
    return t.Op("FusedBatchNormV3", {y, vector(), vector(), vector(), variance},
                {{"is_training", false}});
  }
  Name scaled = t.OneIn(2) ? y : t.Op("Sub", {y, vector()});
  if (t.OneIn(2)) scaled = t.Op("RealDiv", {scaled, variance});
  return t.Op("AddV2", {t.Op("Mul", {scaled, vector()}), vector()});
}

// With `miss`, one constant is a little off.
Name Activation(Trial& t, const Name& x, bool miss) {
  const auto times = [&](const Name& a, double factor) {
    return t.Op("Mul", {a, t.Scalar(static_cast<float>(factor))});
  };
  const auto plus = [&](const Name& a, float term) { return t.Op("AddV2", {t.Scalar(term), a}); };
  const float off = miss ? 1.01F : 1;
  switch (t.Between(0, 4)) {
    case 0:
      return t.Op("Mul", {x, t.Op("Sigmoid", {times(x, off)})});
    case 1:
      return t.Op("RealDiv", {t.Op("Mul", {x, t.Op("Relu6", {plus(x, 3 * off)})}), t.Scalar(6)});
    case 2:
      return t.Op("Mul", {times(x, 0.5), t.Op("Erfc", {times(x, -off / std::numbers::sqrt2)})});
    case 3: {
      const Name inner = t.Op("AddV2", {x, times(t.Op("Pow", {x, t.Scalar(3)}), 0.044715)});
      const Name tanh = t.Op("Tanh", {times(inner, off * std::sqrt(2 / std::numbers::pi))});
      return t.Op("Mul", {x, times(plus(tanh, 1), 0.5)});
    }
    default:
      const Name rounded = t.Op("Sub", {plus(x, 12582912), t.Scalar(12582912)});
      return t.Op("Relu", {miss ? rounded : x});
  }
}

TEST(Epilogues, TakeABiasABatchNormAResidualAndAnActivation) {
  ForSeeds(150, [&](Trial& t) {
    const Layer layer(t);
    const bool miss = t.OneIn(3);
    Name y = t.Op("BiasAdd", {layer.Product(layer.x), t.Constant(t.Reals({kChannels}))});
    // Merging may change a last bit, and rounding would show that.
    if (!miss && t.OneIn(2)) y = BatchNorm(layer, y);
    if (t.OneIn(2)) y = t.Op("AddV2", {layer.x, y});
    OpCounts ops = t.Check({Activation(t, y, miss)}, {layer.Feed()}, 2e-6);
    EXPECT_EQ(ops["Conv"] + ops["MatMul"], 1) << t.plan();
    std::erase_if(ops, [](const auto& op) { return op.second == 0 || op.first == "Reshape"; });
    EXPECT_EQ(ops.size(), miss ? 3 : 2) << t.plan();
  });
}

TEST(Epilogues, LeaveTheWeightsOfALaterLayerAlone) {
  ForSeeds(12, [&](Trial& t) {
    const int32_t rows = t.Any({1, 64});
    const Name x = t.Input({-1, 64});
    const Name first = t.Op("MatMul", {x, t.Constant(t.Integers({64, 4096}))});
    const Name folded = t.Op("Reshape", {first, t.Ints({-1, rows == 1 ? 4096 : 64})});
    const Name other = t.Constant(t.Integers(rows == 1 ? Shape{4096, 1} : Shape{64, 64}));
    const Name mean = t.Op("Mean", {first, t.Int(-1)}, {{"keep_dims", true}});
    const std::vector<Name> outputs = {
        t.OneIn(2) ? t.Op("MatMul", {folded, other})
                   : t.Op("MatMul", {mean, t.Constant(t.Integers({1, 4096}))})};
    // The second shape finds the weights packed.
    for (const int64_t batch : {1, 2})
      EXPECT_EQ(t.Check(outputs, {t.Integers({batch, 64})}, 0)["MatMul"], 2);
  });
}

TEST(Epilogues, DoNotTakeAGradientForABatchNorm) {
  Trial t(1);
  const Name x = t.Input({-1, 4, 4, kChannels});
  const Name y = t.Conv(x, t.Integers({1, 1, kChannels, kChannels}));
  const auto vector = [&] { return t.Op("Exp", {t.Constant(t.Reals({kChannels}))}); };
  const Name gradient =
      t.Op("FusedBatchNormGrad",
           {y, t.Constant(t.Reals({1, 4, 4, kChannels})), vector(), vector(), vector()},
           {{"is_training", false}});
  EXPECT_EQ(t.Check({gradient}, {t.Reals({1, 4, 4, kChannels})}, 0)["FusedBatchNormGrad"], 1);
}

TEST(Elementwise, ChainsKeepEveryBit) {
  int chains = 0;
  ForSeeds(150, [&](Trial& t) {
    const int64_t width = t.Any({1, 3, 40, 2100});
    std::vector<Name> values = {t.Input({-1, -1, width}), t.Input({-1, 1, width}),
                                t.Constant(t.Integers({width})),
                                t.Scalar(t.Any({41.F, 0.F, 3e38F}))};
    const auto any = [&] { return values[t.Between(0, std::ssize(values) - 1)]; };
    for (int64_t steps = t.Between(2, 12); steps > 0; --steps) {
      values.push_back(t.OneIn(3) ? t.Op(t.Any({"Floor", "Neg", "Relu", "Tanh"}), {values.back()})
                                  : t.Op(t.Any({"AddV2", "Sub", "Mul", "RealDiv"}),
                                         {steps % 3 == 0 ? values[0] : values.back(), any()}));
    }
    const std::vector<Name> outputs = {values.back(), any()};
    for (int run = 0; run < 3; ++run) {
      const int64_t batch = t.Between(0, 3);
      chains += t.Check(outputs,
                        {t.Integers({batch, t.Between(1, 3), width}),
                         t.Integers({t.OneIn(4) ? t.Between(1, 3) : batch, 1, width})},
                        0)["Elementwise"];
    }
  });
  EXPECT_GT(chains, 100);
}

TEST(PRelus, AreOneStepUnlessTheyAreSomethingElse) {
  ForSeeds(100, [&](Trial& t) {
    const int64_t width = t.Any({5, 2100});
    const Name x = t.Input({-1, width});
    const bool miss = t.OneIn(3);
    const Name slopes = t.OneIn(2) ? t.Scalar(0.1F) : t.Constant(t.Reals({width}));
    const Name zero = t.Scalar(miss ? 0.5F : 0);
    const Name y =
        t.OneIn(2)
            ? t.Op("SelectV2", {t.Op("Greater", {x, zero}), x, t.Op("Mul", {x, slopes})})
            : t.Op("AddV2", {t.Op("Relu", {x}), t.Op("Mul", {slopes, t.Op("Minimum", {x, zero})})});
    OpCounts ops = t.Check({y}, {t.Integers({t.Between(1, 4), width}, 100)}, 0);
    EXPECT_EQ(ops["LeakyRelu"] + ops["PRelu"], miss ? 0 : 1) << t.plan();
  });
}

}  // namespace
}  // namespace rillet
