// That each fusion is made, on sizes for which threads share the work. tests/ops has their
// spellings and near misses, against TensorFlow.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/graphs/graph_builder.h"
#include "tests/support/compare.h"

namespace rillet {
namespace {

using testing::Contains;
using testing::ElementsAre;

class FusionTest : public testing::Test {
 protected:
  std::string Weights(const Shape& shape) { return g_.Constant(RandomTensor(shape, ++seed_)); }
  std::string Scalar(float value) { return g_.Constant(Tensor::Scalar(value)); }
  std::string Ints(const Shape& shape, std::initializer_list<int32_t> values) {
    return g_.Constant(Tensor::Of<int32_t>(shape, values));
  }
  std::string Transposed(const std::string& x, std::initializer_list<int32_t> order) {
    return g_.Op("Transpose", {x, g_.Constant(Tensor::Of<int32_t>({4}, order))});
  }
  std::string Conv(const std::string& x, const Shape& filter, int64_t stride = 1,
                   const std::string& op = "Conv2D") {
    return g_.Op(op, {x, Weights(filter)},
                 {{"strides", Attr::ListOf<int64_t>({1, stride, stride, 1})}, {"padding", "SAME"}});
  }

  // The ops of the steps that compute `y`, after checking them against the graph as written.
  std::vector<std::string> Steps(const std::string& y, const Shape& input) {
    const Request request = {{x_}, {y}};
    const std::vector<Tensor> feeds = {RandomTensor(input)};
    const Tensor expected = g_.Open(1, /*optimize=*/false)->Run(request, feeds)[0];
    float largest = 0;
    for (const float value : expected.values<float>()) largest = std::max(largest, std::abs(value));
    std::vector<std::string> ops;
    for (const int threads : {1, 3}) {
      const auto session = g_.Open(threads);
      const Tensor actual = session->Run(request, feeds)[0];
      EXPECT_EQ(Differences(actual, expected, {.rtol = 0, .atol = 1e-5 * largest}), "");
      ops = session->DescribePlan(request, feeds);
    }
    for (std::string& op : ops) op.resize(op.find(' '));
    return ops;
  }

  GraphBuilder g_;
  const std::string x_ = g_.Input();
  unsigned seed_ = 1;
};

TEST_F(FusionTest, LayerNormIsOneStep) {
  const auto mean = [&](const std::string& x) {
    return g_.Op("Mean", {x, g_.Constant(Tensor::Scalar(-1))}, {{"keep_dims", true}});
  };
  const std::string centred = g_.Op("Sub", {x_, mean(x_)});
  const std::string deviation =
      g_.Op("Sqrt", {g_.Op("AddV2", {mean(g_.Op("Square", {centred})), Scalar(1e-5F)})});
  const std::string y = g_.Op("Mul", {g_.Op("RealDiv", {centred, deviation}), Weights({2100})});
  EXPECT_THAT(Steps(y, {3, 11, 2100}), ElementsAre("_RilletLayerNorm"));
}

TEST_F(FusionTest, AttentionAndItsTransposesAreOneStep) {
  const std::string heads = Transposed(x_, {0, 2, 1, 3});
  const std::string scores = g_.Op("BatchMatMulV2", {heads, Transposed(x_, {0, 2, 3, 1})});
  const std::string masked = g_.Op("AddV2", {g_.Op("Mul", {scores, Scalar(0.2F)}), Weights({77})});
  const std::string mixed = g_.Op("BatchMatMulV2", {g_.Op("Softmax", {masked}), heads});
  const std::string y = Transposed(mixed, {0, 2, 1, 3});
  for (const int64_t count : {2, 3})
    EXPECT_THAT(Steps(y, {1, 77, count, 40}), ElementsAre("_RilletAttention"));
}

TEST_F(FusionTest, SlopesAreOneStep) {
  const auto rectified = [&](const std::string& x, const std::string& slopes) {
    return g_.Op("Select", {g_.Op("Greater", {x, Scalar(0)}), x, g_.Op("Mul", {x, slopes})});
  };
  const std::string y = rectified(Conv(x_, {3, 3, 3, 10}), Scalar(0.1F));
  EXPECT_THAT(Steps(rectified(y, Weights({10})), {2, 30, 31, 3}),
              ElementsAre("_RilletConv", "_RilletPRelu"));
}

TEST_F(FusionTest, PoolingAbsorbsZerosAfterARelu) {
  const Tensor amounts = Tensor::Of<int32_t>({4, 2}, {0, 0, 1, 1, 2, 1, 0, 0});
  const std::string y =
      g_.Op("MaxPool", {g_.Op("Pad", {g_.Op("Relu", {x_}), g_.Constant(amounts)})},
            {{"ksize", Attr::ListOf<int64_t>({1, 3, 3, 1})},
             {"strides", Attr::ListOf<int64_t>({1, 2, 2, 1})},
             {"padding", "VALID"}});
  EXPECT_THAT(Steps(y, {2, 40, 71, 70}), ElementsAre("Relu", "MaxPool"));
}

TEST_F(FusionTest, EpiloguesFollowTransposedAndDilatedConvolutions) {
  const auto finished = [&](const std::string& y) {
    return g_.Op("Relu", {g_.Op("BiasAdd", {g_.Op("Mul", {y, Weights({20})}), Weights({20})})});
  };
  const std::string larger = finished(
      g_.Op("Conv2DBackpropInput", {Ints({4}, {4, 60, 62, 20}), Weights({4, 4, 20, 9}), x_},
            {{"strides", Attr::ListOf<int64_t>({1, 2, 2, 1})}, {"padding", "SAME"}}));
  const std::string y = g_.Op("BatchToSpaceND", {Conv(larger, {1, 1, 20, 20}), Ints({2}, {2, 2}),
                                                 Ints({2, 2}, {0, 1, 0, 0})});
  EXPECT_THAT(Steps(finished(y), {4, 30, 31, 9}),
              ElementsAre("_RilletConvTranspose", "_RilletConv", "BatchToSpaceND"));
}

TEST_F(FusionTest, BlocksAroundAConvolutionBecomeItsDilation) {
  const std::string block = Ints({2}, {2, 3});
  const std::string spread = g_.Op("SpaceToBatchND", {x_, block, Ints({2, 2}, {2, 3, 3, 5})});
  const std::string sums =
      g_.Op("DepthwiseConv2dNative", {spread, Weights({3, 3, 20, 1})},
            {{"strides", Attr::ListOf<int64_t>({1, 1, 1, 1})}, {"padding", "VALID"}});
  const std::string y = g_.Op("BatchToSpaceND", {sums, block, Ints({2, 2}, {0, 1, 0, 2})});
  EXPECT_THAT(Steps(g_.Op("AddV2", {y, x_}), {2, 9, 10, 20}), ElementsAre("_RilletConv"));
}

TEST_F(FusionTest, EpiloguesNeedOnlyTheChannels) {
  const std::string found =
      g_.Op("Where", {g_.Op("Greater", {x_, Scalar(0)})}, {{"T", DType::kBool}});
  const std::string rows = g_.Op("GatherNd", {Weights({9, 5, 6, 3}), found},
                                 {{"Tparams", DType::kFloat32}, {"Tindices", DType::kInt64}});
  const std::string image = g_.Op("BiasAdd", {Conv(rows, {3, 3, 3, 4}), Weights({4})});
  const std::string y = g_.Op("Relu", {g_.Op("BatchMatMulV2", {image, Weights({4, 7})})});
  EXPECT_THAT(Steps(y, {9}),
              ElementsAre("Greater", "Where", "GatherNd", "_RilletConv", "_RilletMatMul"));
}

TEST_F(FusionTest, StridesSinkPastAResidual) {
  const std::string sum = g_.Op("AddV2", {Conv(Conv(x_, {3, 3, 8, 4}), {1, 1, 4, 8}), x_});
  EXPECT_THAT(Steps(Conv(sum, {1, 1, 8, 5}, 2), {2, 9, 10, 8}), Contains("StridedSlice"));
}

TEST_F(FusionTest, DepthwiseConvolutionsJoinTheirNeighbours) {
  const auto depthwise = [&](const std::string& x, const Shape& filter, int64_t stride) {
    return g_.Op("Mul", {Conv(x, filter, stride, "DepthwiseConv2dNative"), Weights({filter[2]})});
  };
  const auto normed = [&](const std::string& x, int64_t channels, const char* activation) {
    const std::string scaled = g_.Op("Mul", {x, Weights({channels})});
    return g_.Op(activation, {g_.Op("BiasAdd", {scaled, Weights({channels})})});
  };
  const std::string wide = normed(Conv(x_, {1, 1, 19, 100}), 100, "Relu6");
  const std::string inverted =
      g_.Op("AddV2", {x_, Conv(depthwise(wide, {5, 3, 100, 1}, 1), {1, 1, 100, 19})});
  for (const Shape& image : {Shape{1, 41, 37, 19}, Shape{3, 2, 300, 19}, Shape{40, 7, 5, 19}})
    EXPECT_THAT(Steps(inverted, image), ElementsAre("_RilletConvBlock"));

  const std::string stem = normed(Conv(x_, {3, 3, 3, 70}, 2), 70, "Tanh");
  for (const Shape& filter : {Shape{5, 5, 70, 1}, Shape{1, 3, 70, 1}})
    EXPECT_THAT(Steps(depthwise(stem, filter, 2), {2, 71, 66, 3}), ElementsAre("_RilletConvBlock"));

  const std::string separable =
      Conv(normed(depthwise(x_, {7, 7, 50, 1}, 1), 50, "Elu"), {1, 1, 50, 3});
  EXPECT_THAT(Steps(separable, {2, 45, 30, 50}), ElementsAre("_RilletConvBlock"));
}

TEST_F(FusionTest, ThreadsTakeRowsOfALoopUnlessItMixesThem) {
  const std::string apart = g_.Loop(
      x_, g_.Constant(Tensor::Scalar(3)),
      [&](const std::string&, const std::string& state, const GraphBuilder::Enter& enter) {
        const std::string product =
            g_.Op("MatMul", {state, enter(Weights({120, 120}), DType::kFloat32)});
        return g_.Op("Mul", {g_.Op("Abs", {product}), enter(Scalar(0.1F), DType::kFloat32)});
      });
  EXPECT_THAT(Steps(apart, {13, 120}), Contains("_RilletParallel"));
  EXPECT_THAT(Steps(apart, {1, 120}), ElementsAre("_RilletLoop"));
  const std::string mixing =
      g_.Loop("MatMul", x_, Weights({120, 120}), g_.Constant(Tensor::Scalar(1)), DType::kFloat32,
              {{"transpose_a", true}});
  EXPECT_THAT(Steps(mixing, {120, 120}), ElementsAre("_RilletLoop"));
}

TEST_F(FusionTest, ASequenceIsMultipliedBeforeItsLoop) {
  const Attrs floats = {{"element_dtype", DType::kFloat32}};
  const std::string any_shape = g_.Constant(Tensor::Scalar(-1));
  const std::string list =
      g_.Op("TensorListFromTensor", {x_, any_shape},
            {{"element_dtype", DType::kFloat32}, {"shape_type", DType::kInt32}});
  const std::string weights = Weights({6, 7});
  const std::string y = g_.Loop(
      Weights({2, 7}), g_.Constant(Tensor::Scalar(5)),
      [&](const std::string& index, const std::string& sum, const GraphBuilder::Enter& enter) {
        const std::string step =
            g_.Op("TensorListGetItem",
                  {enter(list, DType::kVariant), index, enter(any_shape, DType::kInt32)}, floats);
        return g_.Op("AddV2", {sum, g_.Op("MatMul", {step, enter(weights, DType::kFloat32)})});
      });
  EXPECT_THAT(Steps(y, {5, 2, 6}), Contains("_RilletMatMul"));
}

}  // namespace
}  // namespace rillet
