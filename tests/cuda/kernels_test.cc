// Our own kernels on a card, against the same functions on the host.
#include <cmath>

#include "gpu/ops/math_names.h"
#include "tests/cuda/on_card.h"

namespace rillet::gpu {
namespace {

using Kernels = OnCard;

Elementwise ProgramOf(const std::vector<int64_t>& dims,
                      const std::vector<Elementwise::Input>& inputs,
                      const std::vector<Elementwise::Step>& steps) {
  Elementwise what{.rank = static_cast<int>(dims.size()),
                   .inputs = inputs.data(),
                   .input_count = static_cast<int>(inputs.size()),
                   .steps = steps.data(),
                   .step_count = static_cast<int>(steps.size())};
  std::ranges::copy(dims, what.dims);
  return what;
}

TEST_F(Kernels, EveryFunctionOfEveryPair) {
  const std::vector<float> floats = {0,    -0.0F, 1,        -1,        2,  3,   0.5,
                                     -2.5, 7,     -9,       1e-4F,     20, -20, 100,
                                     -100, 1e30F, INFINITY, -INFINITY, NAN};
  std::vector<int64_t> integers = {INT64_MIN, INT64_MAX, INT32_MIN, 1L << 40};
  while (integers.size() < floats.size()) integers.push_back(std::ssize(integers) - 10);
  const int64_t n = std::ssize(floats);
  for (int i = 0; i <= static_cast<int>(Math::kTanhGrad); ++i) {
    SCOPED_TRACE(i);
    const std::vector<Elementwise::Step> steps = {{static_cast<Math>(i), 0, 1, 0}};
    std::vector<Elementwise::Input> inputs = {{DType::kFloat32, {1, 0}}, {DType::kFloat32, {0, 1}}};
    Elementwise what = ProgramOf({n, n}, inputs, steps);
    ExpectAsOnHost(what, {BytesOf(floats), BytesOf(floats)}, n * n * sizeof(float),
                   {.tolerance = 1e-5, .floor = 1e-2});
    if (!TakesIntegers(steps[0].math)) continue;
    what.integers = true;
    what.output = inputs[0].dtype = inputs[1].dtype = DType::kInt64;
    ExpectAsOnHost(what, {BytesOf(integers), BytesOf(integers)}, n * n * sizeof(int64_t));
  }
}

TEST_F(Kernels, Casts) {
  using enum DType;
  const std::vector<Elementwise::Step> steps(1);
  for (const auto& [dtype, size] : std::vector<std::pair<DType, int>>{{kBool, 1},
                                                                      {kInt8, 1},
                                                                      {kUInt8, 1},
                                                                      {kInt16, 2},
                                                                      {kUInt16, 2},
                                                                      {kFloat16, 2},
                                                                      {kBFloat16, 2},
                                                                      {kInt32, 4},
                                                                      {kUInt32, 4},
                                                                      {kInt64, 8}}) {
    SCOPED_TRACE(static_cast<int>(dtype));
    std::vector<Elementwise::Input> inputs = {{kFloat32, {1}}};
    Elementwise what = ProgramOf({1000}, inputs, steps);
    what.output = dtype;
    for (const float scale : {1e-4F, 300.0F, 1e10F, 1e20F}) {
      ExpectAsOnHost(what, {Floats(1000, scale)}, 1000 * size);
    }
    std::swap(what.output, inputs[0].dtype);
    ExpectAsOnHost(what, {RandomBytes(1000 * size)}, 4000, {.tolerance = 1e-30, .floor = 1e-7});
  }
}

TEST_F(Kernels, TheLongestProgramBroadcastsInPlace) {
  std::vector<Elementwise::Input> inputs;
  std::vector<Bytes> values;
  std::vector<Elementwise::Step> steps;
  for (int i = 0; i < Elementwise::kMaxInputs; ++i) {
    const int64_t a = i & 1 ? 1 : 7, b = i & 2 ? 1 : 33, c = i & 4 ? 1 : 5;
    inputs.push_back({DType::kFloat32, {a > 1 ? b * c : 0, b > 1 ? c : 0, c > 1 ? 1 : 0}});
    values.push_back(Floats(a * b * c));
  }
  for (int i = 0; i < Elementwise::kMaxSteps; ++i) {
    const int known = Elementwise::kMaxInputs + i;
    steps.push_back({i % 2 == 0 ? Math::kAdd : Math::kSub, static_cast<uint8_t>(known - 1),
                     static_cast<uint8_t>(i == 0 ? 0 : Between(0, known - 1))});
  }
  ExpectAsOnHost(ProgramOf({7, 33, 5}, inputs, steps), values, values[0].size(), {.in_place = 0});
}

TEST_F(Kernels, FillsAndStridedCopies) {
  for (int round = 0; round < 100; ++round) {
    SCOPED_TRACE(round);
    StridedCopy what{1 << Between(0, 4), static_cast<int>(Between(0, 4))};
    int64_t from = 1, to = 1, first = 0;
    const int turn = round % 2 == 0 ? 0 : static_cast<int>(Between(0, 3));
    for (int i = what.rank - 1; i >= 0; --i) {
      what.dims[i] = Between(1, 12);
      what.to_strides[i] = to;
      to *= what.dims[i] + Between(0, 1) * 4;
    }
    for (int i = what.rank - 1; i >= 0; --i) {
      const int axis = (i + turn) % what.rank;
      what.from_strides[axis] = from * std::min<int64_t>(1, Between(-1, 4));
      if (what.from_strides[axis] < 0) first += from * (what.dims[axis] - 1);
      from *= what.dims[axis];
    }
    const size_t size = what.element_size, misalign = Between(0, 1) * size;
    ExpectAsOnHost(what, {RandomBytes(from * size)}, to * size,
                   {.misalign = misalign, .first = first * size});
    if (size == 16) continue;
    ExpectAsOnHost(Fill{what.element_size, to, 0x0123456789abcdef}, {}, to * size,
                   {.misalign = misalign});
  }
}

TEST_F(Kernels, GatherChecksIndices) {
  const Bytes no_fault(sizeof(IndexFault));
  for (const int64_t row : {1, 6, 12, 64}) {
    ExpectAsOnHost(Gather{2, 3, 5, 3, row},
                   {RandomBytes(30 * row), BytesOf<int32_t>({4, 0, 5, -1, 2, 2}), no_fault},
                   18 * row);
  }
  const auto table = Upload(Floats(5)), output = Allocate(8);
  const auto pinned = Allocate(sizeof(IndexFault), MemoryKind::kPinned);
  const auto gather = Prepare(Gather{.limit = 5, .count = 2, .index_dtype = DType::kInt64});
  for (const int64_t index : {4L, 5L, -1L, 1L << 40}) {
    const auto* fault = new (pinned.get()) IndexFault;
    const auto indices = Upload(BytesOf<int64_t>({0, index}));
    const void* inputs[] = {table.get(), indices.get(), fault};
    Must(gather->Launch(*stream_, inputs, output.get(), nullptr));
    Must(stream_->Synchronize());
    EXPECT_EQ(fault->raised != 0, index != 4);
    EXPECT_EQ(fault->index, index != 4 ? index : 0);
  }
}

TEST_F(Kernels, Reductions) {
  using enum Reduction::Kind;
  for (const auto& [outer, count, inner] : std::vector<std::array<int64_t, 3>>{
           {1, 1, 1}, {100, 4, 1}, {9, 17, 1}, {3, 3000, 1}, {1, 49, 70}, {2, 700, 3}}) {
    for (const auto kind :
         {kSum, kMean, kSumOfSquares, kProduct, kMaximum, kMinimum, kArgMax, kArgMin}) {
      SCOPED_TRACE(testing::Message() << count << " " << static_cast<int>(kind));
      // Values repeat, so that the first of equals matters.
      std::vector<float> x(outer * count * inner);
      for (float& value : x) value = 1 + static_cast<float>(Between(-50, 50)) / 4096;
      if (outer > 2) x[1] = NAN;
      ExpectAsOnHost(Reduction{kind, outer, count, inner, DType::kInt32}, {BytesOf(x)},
                     outer * inner * sizeof(float), {.tolerance = kind >= kArgMax ? 0 : 1e-5});
    }
  }
  ExpectAsOnHost(Reduction{kMean, 1, 1'100'000}, {Floats(1'100'000, 1, 1)}, 4, {.tolerance = 1e-6});
}

TEST_F(Kernels, SoftmaxAndLayerNorm) {
  int round = 0;
  for (const auto& [rows, n] : std::vector<std::array<int64_t, 2>>{
           {1, 1}, {5, 31}, {130, 128}, {7, 384}, {2, 5000}, {2050, 129}}) {
    SCOPED_TRACE(n);
    const Bytes x = Floats(rows * n, 10, 30);
    const int in_place = round++ % 2 - 1;
    for (const bool flag : {false, true}) {
      ExpectAsOnHost(Softmax{rows, n, flag}, {x}, x.size(), {2e-5, flag ? 1 : 1e-9, in_place});
      ExpectAsOnHost(LayerNorm{rows, n, 1e-3F, flag, flag}, {x, Floats(n), Floats(n)}, x.size(),
                     {2e-5, 1, in_place});
    }
  }
}

TEST_F(Kernels, Attention) {
  for (const auto& [queries, keys, depth, value_depth] :
       std::vector<std::array<int64_t, 4>>{{1, 1, 1, 1},
                                           {17, 33, 5, 40},
                                           {32, 128, 32, 32},
                                           {3, 300, 64, 64},
                                           {20, 70, 128, 128}}) {
    SCOPED_TRACE(keys);
    // Two sequences of three heads, as [sequence, position, head, depth].
    const auto heads = [](int64_t rows, int64_t columns) {
      return Matrices{{rows * 3 * columns, columns}, 3 * columns, 1};
    };
    Attention what{{2, 3},
                   queries,
                   keys,
                   depth,
                   value_depth,
                   heads(queries, depth),
                   heads(keys, depth),
                   heads(keys, value_depth),
                   {{keys, 0}, 0, 1},
                   heads(queries, value_depth),
                   false,
                   0.7F};
    // The first sequence sees only its last key.
    std::vector<float> mask(2 * keys, -INFINITY);
    for (int64_t i = keys - 1; i < 2 * keys; ++i) mask[i] = static_cast<float>(i % 3);
    for (const bool masked : {false, true}) {
      what.masked = masked;
      if (masked) what.k = {{3 * keys * depth, keys * depth}, 1, keys};
      ExpectAsOnHost(what,
                     {Floats(6 * queries * depth), Floats(6 * keys * depth),
                      Floats(6 * keys * value_depth), BytesOf(mask)},
                     6 * queries * value_depth * sizeof(float), {.tolerance = 1e-5});
    }
  }
}

}  // namespace
}  // namespace rillet::gpu
