#include "rillet/memory/offset_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "rillet/status.h"

namespace rillet {
namespace {

std::vector<BufferLife> RandomBuffers(int seed, size_t count, int times) {
  std::mt19937 random(seed);
  std::vector<BufferLife> buffers(count);
  for (BufferLife& buffer : buffers) {
    buffer.lower = static_cast<int64_t>(random() % times) - 5;
    buffer.upper = buffer.lower + random() % (1 + times / (1 + random() % 10));
    buffer.size = 64 * (random() % (2 << random() % 8));
  }
  return buffers;
}

void ExpectSound(const std::vector<BufferLife>& buffers, const OffsetPlan& plan) {
  ASSERT_EQ(plan.offsets.size(), buffers.size());
  int64_t most_live = 0;
  int64_t height = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const int64_t start = plan.offsets[i];
    ASSERT_TRUE(start >= 0 && start % 64 == 0);
    height = std::max(height, start + buffers[i].size);
    int64_t live = 0;
    for (size_t j = 0; j < buffers.size(); ++j) {
      if (buffers[j].lower > buffers[i].lower || buffers[j].upper <= buffers[i].lower) continue;
      live += buffers[j].size;
      if (i == j || buffers[i].lower == buffers[i].upper) continue;
      ASSERT_LE(std::min(start + buffers[i].size, plan.offsets[j] + buffers[j].size),
                std::max(start, plan.offsets[j]));
    }
    most_live = std::max(most_live, live);
  }
  EXPECT_EQ(plan.height, height);
  EXPECT_EQ(plan.live_bytes, most_live);
}

TEST(OffsetPlanner, RandomPlansAreSoundAndRepeatable) {
  for (int seed = 0; seed < 150; ++seed) {
    const auto buffers = RandomBuffers(seed, seed, 1 + seed % 60);
    const OffsetPlan plan = PlanOffsets(buffers);
    ExpectSound(buffers, plan);
    EXPECT_EQ(PlanOffsets(buffers).offsets, plan.offsets);
  }
}

TEST(OffsetPlanner, EffortNeverHurts) {
  const auto buffers = RandomBuffers(1, 300, 200);
  const OffsetPlan plan = PlanOffsets(buffers, std::chrono::milliseconds(30));
  ExpectSound(buffers, plan);
  EXPECT_LE(plan.height, PlanOffsets(buffers).height);
}

TEST(OffsetPlanner, AChainOfLayersMeetsTheBound) {
  std::vector<BufferLife> buffers;
  for (const int64_t size : {3, 16, 16, 8, 48, 12, 3, 18, 18, 3, 18, 4, 1, 6, 6, 1}) {
    const auto time = static_cast<int64_t>(buffers.size());
    buffers.push_back({time, time + 2, size * 64});
  }
  EXPECT_EQ(PlanOffsets(buffers).height, 60 * 64);
}

// A training graph's shape: every forward value lives until its backward step.
TEST(OffsetPlanner, NestsAHundredThousandLives) {
  std::vector<BufferLife> buffers(100'000);
  for (int i = 0; i < buffers.size(); ++i) buffers[i] = {i, 200'000 - i, 1 + i % 977};
  const OffsetPlan plan = PlanOffsets(buffers);
  EXPECT_EQ(plan.height, plan.live_bytes);
}

TEST(OffsetPlanner, RefusesNonsense) {
  using Buffers = std::vector<BufferLife>;
  EXPECT_THROW(PlanOffsets(Buffers{{0, 1, -1}}), Error);
  EXPECT_THROW(PlanOffsets(Buffers{{2, 1, 1}}), Error);
  EXPECT_THROW(PlanOffsets(Buffers{{0, 1, INT64_MAX - 1}, {0, 1, 2}}), Error);
}

}  // namespace
}  // namespace rillet
