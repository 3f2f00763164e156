#include "cpu/conv/patches.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace rillet::cpu {
namespace {

TEST(Patches, HoldEachWindowWithItsPaddingWhateverIsCopied) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  ThreadPool pool(1);
  for (int round = 0; round < 300; ++round) {
    Window window = {.batch = between(1, 2)};
    for (WindowAxis* axis : {&window.axes[1], &window.axes[2]}) {
      *axis = {.taps = between(1, 4),
               .stride = between(1, 3),
               .dilation = between(1, 2),
               .before = between(0, 3)};
      const int64_t padding = axis->before + between(0, 3);
      axis->input = std::max<int64_t>(axis->extent() - padding, 1) + between(0, 30);
      axis->output = (axis->input + padding - axis->extent()) / axis->stride + 1;
    }
    const int64_t channels = between(1, 2);
    const Patches patches(window, channels,
                          round % 4 == 0 ? Patches::Copies::kWholeImage : Patches::Copies::kEdges);
    std::vector<float> input(window.input_pixels() * channels), room(patches.padded_floats(), -1);
    std::iota(input.begin(), input.end(), 1.0F);
    const float* origin = patches.Pad(pool, input.data(), room.data());
    const int64_t first = between(0, window.output_pixels() - 1);
    const int64_t count = window.output_pixels() - first;
    std::vector<int64_t> starts(count);
    patches.Locate(first, count, starts.data(), origin, room.data());
    const int64_t pieces = std::ssize(patches.pieces());
    std::vector<Gemm::PieceRange> live(count, {0, static_cast<int32_t>(pieces)});
    patches.FindLivePieces(first, count, live.data());

    for (int64_t i = 0; i < count; ++i) {
      std::vector<float> expected(window.taps() * channels), actual(expected.size());
      window.ForEachTap(first + i, [&](int64_t pixel, int64_t tap) {
        std::copy_n(&input[pixel * channels], channels, &expected[tap * channels]);
      });
      const int64_t depth = std::ssize(expected) / pieces;
      for (int64_t piece = live[i].first; piece < live[i].end; ++piece)
        std::copy_n(origin + starts[i] + patches.pieces()[piece], depth, &actual[piece * depth]);
      ASSERT_EQ(actual, expected) << "round " << round << ", pixel " << first + i;
    }
  }
}

}  // namespace
}  // namespace rillet::cpu
