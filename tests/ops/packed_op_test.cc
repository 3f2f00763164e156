// The internal fused convolution and product, and what they do with their weights.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "device/cpu_device.h"
#include "graph/prepared.h"
#include "graph/resources.h"
#include "graph/run_control.h"
#include "tensor/weight.h"

namespace rillet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor Floats(const Shape& shape, std::initializer_list<float> values) {
  return Tensor::Of<float>(shape, values);
}

Attrs ConvAttrs(bool depthwise) {
  const Attr ones = Attr::ListOf<int>({1, 1, 1, 1});
  return {{"strides", ones},        {"dilations", ones},         {"padding", "VALID"},
          {"depthwise", depthwise}, {"activation", "LeakyRelu"}, {"alpha", 0.5F}};
}

Attrs MatMulAttrs(int columns, bool transpose_b) {
  return {{"columns", Attr::ListOf<int>({columns})},
          {"transpose_b", transpose_b},
          {"activation", "Relu"}};
}

// The parameter says whether all inputs but the first are constants.
class PackedOpTest : public testing::TestWithParam<bool> {
 protected:
  const Node& Add(std::string_view op, const std::vector<Tensor>& inputs, Attrs attrs) {
    std::vector<Value> values;
    for (const Tensor& input : inputs) {
      const std::string name = std::to_string(graph_.nodes().size());
      values.push_back(GetParam() && !values.empty()
                           ? graph_.AddConstant(name, input)
                           : graph_.AddArg(name, {input.dtype(), input.shape()}));
    }
    return graph_.Add(std::to_string(graph_.nodes().size()), op, values, std::move(attrs));
  }

  std::vector<float> Run(std::string_view op, const std::vector<Tensor>& inputs, Attrs attrs) {
    const Node& node = Add(op, inputs, std::move(attrs));
    // Keeps the weights in the cache, where later nodes could wrongly find them.
    kept_.push_back(*PrepareOnFacts(node, model_, false));
    std::vector<const Tensor*> pointers(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) pointers[i] = &inputs[i];
    RunControl control;
    const Tensor output = SoloStep::Run(node, pointers, model_, control).front();
    return {output.data<float>(), output.data<float>() + output.size()};
  }

  const Tensor none_ = Floats({0}, {});
  const Tensor scale_ = Floats({2}, {2, -1});
  const Tensor bias_ = Floats({2}, {1, 10});
  Graph graph_;
  std::shared_ptr<Device> device_ = OpenCpuDevice({.threads = 1});
  Resources resources_;
  ModelContext model_ = {*device_, resources_};
  std::vector<Prepared> kept_;
};

TEST_P(PackedOpTest, MatMulScalesAddsAndActivates) {
  const Tensor a = Floats({2, 1, 2}, {1, 0, 1, 1});
  const Tensor b = Floats({2, 2}, {1, 2, 3, 4});
  const Tensor residual = Floats({2, 1, 2}, {100, 200, -300, 400});
  const Attrs plain = MatMulAttrs(2, false), transposed = MatMulAttrs(2, true);
  EXPECT_THAT(Run("_RilletMatMul", {a, b, none_, none_}, plain), ElementsAre(1, 2, 4, 6));
  EXPECT_THAT(Run("_RilletMatMul", {a, b, none_, none_}, transposed), ElementsAre(1, 3, 3, 7));
  EXPECT_THAT(Run("_RilletMatMul", {a, b, bias_, none_}, plain), ElementsAre(1, 20, 4, 60));
  EXPECT_THAT(Run("_RilletMatMul", {a, b, scale_, bias_}, transposed), ElementsAre(3, 7, 7, 3));
  EXPECT_THAT(Run("_RilletMatMul", {a, b, scale_, bias_, residual}, plain),
              ElementsAre(103, 208, 0, 404));
}

TEST_P(PackedOpTest, ConvScalesAddsAndActivates) {
  const Tensor image = Floats({1, 1, 2, 2}, {1, 2, 3, 4});
  const Tensor residual = Floats({1, 1, 1, 2}, {100, -200});
  const Tensor filter = Floats({1, 2, 2, 2}, {1, 0, 0, 1, 1, 1, 0, 2});
  EXPECT_THAT(Run("_RilletConv", {image, filter, none_, none_}, ConvAttrs(false)),
              ElementsAre(4, 13));
  EXPECT_THAT(Run("_RilletConv", {image, filter, scale_, bias_, residual}, ConvAttrs(false)),
              ElementsAre(109, -101.5));
  const Tensor depthwise = filter.View({1, 2, 2, 1}, 4);
  EXPECT_THAT(Run("_RilletConv", {image, depthwise, scale_, bias_}, ConvAttrs(true)),
              ElementsAre(3, 0));
}

TEST_P(PackedOpTest, OperandsOfTheWrongSizeAreRefused) {
  const Tensor a = Tensor::Zeros(DType::kFloat32, {3, 3});
  const auto message = [&](std::string_view op, const std::vector<Tensor>& inputs, Attrs attrs) {
    return Guard([&] { Run(op, inputs, attrs); }).message();
  };
  const Attrs attrs = MatMulAttrs(3, false);
  EXPECT_THAT(message("_RilletMatMul", {a, a, scale_, none_}, attrs), HasSubstr("scale must"));
  EXPECT_THAT(message("_RilletMatMul", {a, a, none_, none_, bias_}, attrs), HasSubstr("addend"));
  EXPECT_THAT(message("_RilletMatMul", {bias_, a, none_, none_}, attrs),
              HasSubstr("cannot multiply"));
  EXPECT_THAT(message("_FusedMatMul", {a, a, bias_},
                      {{"fused_ops", Attr::ListOf<std::string>({"BiasAdd"})}}),
              HasSubstr("bias must have shape [3]"));
}

TEST_P(PackedOpTest, PlansShareOneCopyOfConstantWeights) {
  const Tensor b = Floats({2, 2}, {1, 2, 3, 4});
  const auto new_copies = [&](int64_t rows, const Tensor& scale) {
    const Node& node = Add("_RilletMatMul", {Tensor(DType::kFloat32, {rows, 2}), b, scale, none_},
                           MatMulAttrs(2, false));
    const int64_t before = Weight::counts().forms_made;
    kept_.push_back(*PrepareOnFacts(node, model_, false));
    return Weight::counts().forms_made - before;
  };
  const int packs = GetParam() ? 1 : 0;
  EXPECT_EQ(new_copies(1, scale_), packs);
  EXPECT_EQ(new_copies(3, scale_.Clone()), 0);
  EXPECT_EQ(new_copies(3, bias_), 0);
}

INSTANTIATE_TEST_SUITE_P(ConstantWeights, PackedOpTest, testing::Bool());

}  // namespace
}  // namespace rillet
