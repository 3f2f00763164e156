#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/error.h"
#include "tensor/elements.h"
#include "tests/graphs/graph_builder.h"
#include "tests/support/compare.h"

namespace rillet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void ExpectFailure(Session& session, const Request& request, const std::vector<Tensor>& feeds,
                   Code code, const std::string& text, const RunLimits& limits = {}) {
  const Status status = Guard([&] { session.Run(request, feeds, limits); });
  EXPECT_EQ(CodeName(status.code()), CodeName(code));
  EXPECT_THAT(status.message(), HasSubstr(text));
}

float RunScalar(Session& session, const Request& request, const std::vector<Tensor>& feeds = {}) {
  return session.Run(request, feeds)[0].scalar<float>();
}

std::vector<std::string> StepOps(Session& session, const Request& request,
                                 const std::vector<Tensor>& feeds) {
  std::vector<std::string> ops = session.DescribePlan(request, feeds);
  for (std::string& op : ops) op.resize(op.find(' '));
  return ops;
}

// A convolution with constant weights, its bias, a residual and an activation.
std::string ResidualBlock(GraphBuilder& g, const std::string& x) {
  const std::vector<int64_t> ones = {1, 1, 1, 1};
  const std::string padded =
      g.Op("Pad", {x, g.Constant(Tensor::Of<int32_t>({4, 2}, {0, 0, 1, 1, 1, 1, 0, 0}))});
  const std::string conv = g.Op("Conv2D", {padded, g.Constant(RandomTensor({3, 3, 16, 16}))},
                                {{"strides", Attr::ListOf(ones)}, {"padding", "VALID"}});
  const std::string normed = g.Op("Mul", {g.Op("BiasAdd", {conv, g.Constant(RandomTensor({16}))}),
                                          g.Constant(RandomTensor({16}, 2))});
  const std::string sum =
      g.Op("AddV2", {x, g.Op("AddV2", {normed, g.Constant(RandomTensor({16}, 3))})});
  return g.Op("Mul", {sum, g.Op("Sigmoid", {sum})});
}

TEST(Requests, NeedKernelsOnlyForWhatTheyReachAndListAllThatAreMissing) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string unknown = g.Op("Second", {g.Op("First", {x}) + ":3"});
  const std::string y = g.Op("Neg", {unknown});
  const auto session = g.Open();
  ExpectFailure(*session, {{x}, {y}}, {Tensor::Scalar(1.0F)}, Code::kUnimplemented,
                "First, Second");
  EXPECT_EQ(RunScalar(*session, {{unknown}, {y}}, {Tensor::Scalar(2.0F)}), -2);
}

TEST(Requests, WithMistakesNameTheTensor) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string y = g.Op("MatMul", {x, x});
  const std::string odd = g.Op("Neg", {x}, {{"flavour", 1}});
  const auto session = g.Open();
  const Tensor one = Tensor::Scalar(1.0F);
  ExpectFailure(*session, {{}, {y}}, {}, Code::kInvalidArgument, x);
  ExpectFailure(*session, {{x}, {y}}, {Tensor::Scalar(1)}, Code::kInvalidArgument,
                "must be fed float32");
  ExpectFailure(*session, {{x, x + ":0"}, {y}}, {one, one}, Code::kInvalidArgument, "fed twice");
  ExpectFailure(*session, {{x}, {"nowhere"}}, {one}, Code::kNotFound, "nowhere");
  ExpectFailure(*session, {{x}, {y + ":1"}}, {one}, Code::kOutOfRange, y);
  ExpectFailure(*session, {{x}, {odd}}, {one}, Code::kUnimplemented, "flavour");
  ExpectFailure(*session, {{x}, {y}}, {RandomTensor({2, 3})}, Code::kInvalidArgument, y);
  EXPECT_EQ(RunScalar(*session, {{x}, {y}}, {Tensor::Of<float>({1, 1}, {3})}), 9);
}

TEST(Graphs, WithCyclesOrEndlessCallsAreRefused) {
  GraphBuilder g;
  g.source().nodes.Add({"a", "Neg", {"a"}, {{"T", DType::kFloat32}}});
  FunctionDef& function = g.source().functions["f"];
  function.name = "f";
  function.outputs = {{"y", DType::kFloat32}};
  function.nodes.Add({"again", "f"});
  function.returns = {"again:y:0"};
  const std::string call = g.Op("f", {});
  ExpectFailure(*g.Open(), {{}, {"a"}}, {}, Code::kInvalidArgument, "cycle");
  ExpectFailure(*g.Open(), {{}, {call}}, {}, Code::kInvalidArgument, "limit");
}

TEST(Graphs, MayBeDeeperThanTheStack) {
  GraphBuilder g;
  const std::string x = g.Input();
  std::string y = x;
  for (int i = 0; i < 50'001; ++i) y = g.Op("Neg", {y});
  EXPECT_EQ(RunScalar(*g.Open(), {{x}, {y}}, {Tensor::Scalar(2.0F)}), -2);
}

TEST(Graphs, MayUseOneValueAllAlongTheirLength) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string step = g.Op("Neg", {x});
  std::string y = x;
  for (int i = 0; i < 50'001; ++i) y = g.Op("AddV2", {y, step});
  EXPECT_EQ(RunScalar(*g.Open(2), {{x}, {y}}, {Tensor::Scalar(1.0F)}), -50'000);
}

TEST(Tensors, FedOrFetchedShareNothingWithTheModel) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string constant = g.Constant(Tensor::Scalar(1.0F));
  const std::string variable = g.Variable();
  const Request request = {{x}, {x, g.Op("Neg", {x}), constant, constant}, {g.Assign(variable, x)}};
  const std::string read = g.Read(variable);
  const auto session = g.Open();
  std::vector<Tensor> feeds = {Tensor::Scalar(5.0F)};
  for (Tensor& fetch : session->Run(request, feeds)) fetch.values<float>()[0] = 0;
  EXPECT_EQ(std::exchange(feeds[0].values<float>()[0], 0), 5);
  session->Run({{}, {read}}, {})[0].values<float>()[0] = 0;
  EXPECT_EQ(RunScalar(*session, {{}, {read}}), 5);
  EXPECT_EQ(session->Run(request, feeds)[2].scalar<float>(), 1);
}

TEST(Plans, FuseAResidualBlockIntoOneStep) {
  GraphBuilder g;
  const std::string x = g.Input();
  const Request request = {{x}, {ResidualBlock(g, x)}};
  const std::vector<Tensor> feeds = {RandomTensor({1, 6, 6, 16})};
  EXPECT_THAT(StepOps(*g.Open(), request, feeds), ElementsAre("_RilletConv"));
  EXPECT_EQ(Differences(g.Open()->Run(request, feeds)[0], g.Open(1, false)->Run(request, feeds)[0],
                        {1e-4, 1e-4}),
            "");
}

TEST(Plans, LetProducersWriteIntoAConcatenation) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string zero = g.Constant(Tensor::Scalar(0));
  const std::string both =
      g.Op("ConcatV2", {g.Op("Neg", {x}), g.Op("Tanh", {x}), zero}, {{"N", 2}});
  const Request request = {{x}, {g.Op("Softmax", {both})}};
  const std::vector<Tensor> feeds = {RandomTensor({32})};
  EXPECT_THAT(StepOps(*g.Open(), request, feeds), ElementsAre("Neg", "Tanh", "Softmax"));
  EXPECT_TRUE(
      Identical(g.Open()->Run(request, feeds)[0], g.Open(1, false)->Run(request, feeds)[0]));
}

TEST(Plans, FoldAVariableUntilItKeepsChanging) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string variable = g.Variable();
  const Request assign = {{x}, {}, {g.Assign(variable, x)}};
  const Request use = {{}, {g.Op("Neg", {g.Read(variable)})}};
  const auto session = g.Open();
  for (int round = 0; round < 4; ++round) {
    session->Run(assign, {{Tensor::Scalar(static_cast<float>(round))}});
    EXPECT_EQ(RunScalar(*session, use), -round);
    EXPECT_EQ(StepOps(*session, use, {}).size(), round < 2 ? 0 : 2);
  }
}

TEST(Plans, FoldAVariableAgainOnceItRestsAndCountEachChangeOnce) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string variable = g.Variable();
  const Request assign = {{x}, {}, {g.Assign(variable, x)}};
  const Request uses[] = {{{}, {g.Op("Neg", {g.Read(variable)})}},
                          {{}, {g.Op("Abs", {g.Read(variable)})}}};
  const auto session = g.Open();
  for (int round = 0; round < 3; ++round) {
    session->Run(assign, {{Tensor::Scalar(static_cast<float>(round))}});
    for (const Request& use : uses) EXPECT_EQ(StepOps(*session, use, {}).empty(), round < 2);
  }
  for (int run = 0; run < 150; ++run) ASSERT_EQ(RunScalar(*session, uses[0]), -2);
  EXPECT_EQ(StepOps(*session, uses[0], {}).size(), 0);
}

TEST(Plans, HoldOnlySoManyFoldedCopiesOfAConstant) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string weights = g.Constant(RandomTensor({1 << 18}));
  const auto shifted = [&](int by) {
    return g.Op("AddV2", {weights, g.Constant(Tensor::Scalar(static_cast<float>(by)))});
  };
  const auto unfolded = [&](int copies) {
    std::string y = x;
    for (int i = 0; i < copies; ++i) y = g.Op("AddV2", {y, g.Op("Softmax", {shifted(i)})});
    return std::ranges::count(StepOps(*g.Open(), {{x}, {y}}, {Tensor::Scalar(1.0F)}), "Softmax");
  };
  EXPECT_EQ(unfolded(10), 0);
  EXPECT_GT(unfolded(200), 0);
}

TEST(Plans, RunLongBranchesOfSmallStepsSideBySide) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string shared = g.Op("Neg", {x});
  const auto tower = [&](int layers) {
    std::string y = shared;
    for (int layer = 0; layer < layers; ++layer)
      y = g.Op("Tanh", {g.Op("MatMul", {y, g.Constant(RandomTensor({64, 64}, layer + layers))})});
    return y;
  };
  const Request even = {{x}, {g.Op("Sub", {tower(40), tower(41)})}};
  const Request uneven = {{x}, {tower(40), tower(2)}};
  const std::vector<Tensor> feeds = {RandomTensor({16, 64})};
  EXPECT_THAT(StepOps(*g.Open(2), even, feeds), testing::Contains("_RilletParallel"));
  EXPECT_THAT(StepOps(*g.Open(2), uneven, feeds),
              testing::Not(testing::Contains("_RilletParallel")));
  EXPECT_TRUE(Identical(g.Open(2)->Run(even, feeds)[0], g.Open(1)->Run(even, feeds)[0]));
}

TEST(Loops, OfTheUsualV1FormArePromotedAndStopOnTime) {
  GraphBuilder g;
  const std::string x = g.Input();
  const std::string count = g.Input(DType::kInt32);
  const Request request = {{x, count}, {g.Loop("AddV2", x, x, count)}};
  const std::vector<Tensor> endless = {Tensor::Scalar(1.0F), Tensor::Scalar(INT32_MAX)};
  EXPECT_THAT(StepOps(*g.Open(), request, endless), ElementsAre("_RilletLoop"));
  for (const bool optimize : {false, true}) {
    const auto session = g.Open(1, optimize);
    ExpectFailure(*session, request, endless, Code::kDeadlineExceeded, "deadline",
                  {.timeout = std::chrono::milliseconds(20)});
    std::atomic<bool> cancelled = false;
    const std::jthread canceller([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      cancelled = true;
    });
    ExpectFailure(*session, request, endless, Code::kCancelled, "cancelled",
                  {.cancelled = &cancelled});
    EXPECT_EQ(RunScalar(*session, request, {Tensor::Scalar(1.0F), Tensor::Scalar(3)}), 4);
  }
}

TEST(Threads, WithMoreShapesThanPlansGetTheBitsOfOneCaller) {
  GraphBuilder g;
  const std::string x = g.Input();
  const Request request = {{x}, {ResidualBlock(g, ResidualBlock(g, x))}};
  const auto session = g.Open(2);
  std::vector<Tensor> inputs;
  std::vector<Tensor> expected;
  for (int i = 0; i < 12; ++i) {
    inputs.push_back(RandomTensor({1 + i % 2, 8 + i, 20, 16}));
    expected.push_back(session->Run(request, {{inputs.back()}})[0]);
  }
  std::vector<std::jthread> callers;
  callers.reserve(8);
  for (size_t caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&, caller] {
      for (size_t run = 0; run < 30; ++run) {
        const size_t i = (caller + run / 3) % inputs.size();
        EXPECT_TRUE(Identical(session->Run(request, {{inputs[i]}})[0], expected[i]));
      }
    });
  }
}

TEST(Threads, AreStartedAgainAfterFork) {
  GraphBuilder g;
  const std::string x = g.Input();
  const Request request = {{x}, {ResidualBlock(g, x)}};
  const std::vector<Tensor> feeds = {RandomTensor({2, 64, 64, 16})};
  const auto session = g.Open(2);
  const Tensor expected = session->Run(request, feeds)[0];
  const pid_t child = fork();
  if (child == 0) _exit(Identical(session->Run(request, feeds)[0], expected) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace rillet
