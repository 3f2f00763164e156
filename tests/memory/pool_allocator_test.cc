#include <algorithm>
#include <random>

#include "tests/memory/support.h"

namespace rillet {
namespace {

void Cycle(Allocator& pool, size_t sizes, int times) {
  for (size_t i = 0; i < sizes * times; ++i) pool.Deallocate(pool.Allocate(64 + i % sizes));
}

TEST(Pool, CountsAndResizes) {
  PoolAllocator pool(std::make_unique<HostSubAllocator>(), {.capacity = 2, .auto_resize = true});
  EXPECT_EQ(pool.Allocate(0), nullptr);
  pool.Deallocate(nullptr);
  Cycle(pool, 10, 1);
  EXPECT_EQ(pool.counters(), (PoolCounters{.returns = 10, .allocations = 10, .evictions = 8}));
  EXPECT_EQ(pool.capacity(), 2);
  Cycle(pool, 10, 120);
  EXPECT_EQ(pool.capacity(), 100);
  Cycle(pool, 105, 20);
  EXPECT_EQ(pool.capacity(), 110);
  pool.Clear();
  EXPECT_EQ(pool.counters(), PoolCounters{});

  PoolAllocator fixed(std::make_unique<HostSubAllocator>(), {.capacity = 2});
  Cycle(fixed, 10, 121);
  EXPECT_EQ(fixed.capacity(), 2);
}

TEST(Pool, CapacityZeroBypassesIt) {
  std::vector<MemoryRegion> regions;
  PoolAllocator pool(std::make_unique<UntouchableMemory>(std::vector{Watch(regions)}),
                     {.capacity = 0});
  void* block = pool.Allocate(100);
  EXPECT_EQ(regions.size(), 1);
  pool.Deallocate(block);
  EXPECT_EQ(regions.size(), 0);
  EXPECT_EQ(pool.counters(), PoolCounters{});
}

TEST(Pool, RoundsAlignsAndDetectsBadFrees) {
  const Faults faults;
  PoolAllocator pool(std::make_unique<UntouchableMemory>(), {.rounder = RoundToPowerOfTwo});
  void* block = pool.Allocate(65);
  pool.Deallocate(block);
  pool.Deallocate(block);
  pool.Deallocate(&pool);
  EXPECT_EQ(Faults::messages.size(), 2);
  EXPECT_EQ(pool.Allocate(128), block);
  EXPECT_EQ(pool.Allocate(SIZE_MAX), nullptr);
  for (size_t alignment = 1; alignment <= 64 * kMiB; alignment *= 2) {
    block = pool.Allocate(100, alignment);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(Address(block) % alignment, 0);
    pool.Deallocate(block);
  }
}

TEST(Pool, EmptiesItselfBeforeItRunsOut) {
  PoolAllocator pool(std::make_unique<UntouchableMemory>(std::vector<RegionVisitor>(), kMiB));
  pool.Deallocate(pool.Allocate(600 * kKiB));
  EXPECT_NE(pool.Allocate(700 * kKiB), nullptr);
  EXPECT_EQ(pool.Allocate(600 * kKiB), nullptr);
  EXPECT_THAT(pool.ExhaustionReport(600 * kKiB), HasSubstr("1 x 700 KiB"));
}

TEST(Pool, RandomOperationsAgreeWithAModel) {
  std::vector<MemoryRegion> regions;
  {
    PoolAllocator pool(std::make_unique<UntouchableMemory>(std::vector{Watch(regions)}),
                       {.capacity = 5});
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
    // `kept` has the newest first.
    std::vector<MemoryRegion> live;
    std::vector<MemoryRegion> kept;
    PoolCounters counters;
    for (int step = 0; step < 3000; ++step) {
      if (live.empty() || random() % 2 == 0) {
        const size_t bytes = 1 + random() % 8;
        live.push_back({pool.Allocate(bytes), bytes});
        const auto hit = std::ranges::find(kept, bytes, &MemoryRegion::bytes);
        ++(hit != kept.end() ? counters.hits : counters.allocations);
        ASSERT_EQ(live.back().base, hit != kept.end() ? hit->base : regions.back().base);
        if (hit != kept.end()) kept.erase(hit);
      } else {
        std::swap(live.back(), live[random() % live.size()]);
        pool.Deallocate(live.back().base);
        kept.insert(kept.begin(), live.back());
        live.pop_back();
        ++counters.returns;
        if (kept.size() > 5) kept.pop_back(), ++counters.evictions;
      }
      ASSERT_EQ(pool.counters(), counters);
      ASSERT_EQ(regions.size(), live.size() + kept.size());
    }
  }
  EXPECT_TRUE(regions.empty());
}

TEST(Pool, ThreadsNeverShareABuffer) {
  PoolAllocator pool(std::make_unique<HostSubAllocator>(), {.capacity = 4, .auto_resize = true});
  OnThreads(8, [&](int thread) {
    for (int step = 0; step < 3000; ++step) {
      auto* buffer = static_cast<volatile int*>(pool.Allocate(4 + step % 20));
      *buffer = thread;
      ASSERT_EQ(*buffer, thread);
      pool.Deallocate(const_cast<int*>(buffer));
      if (step % 1000 == 0) pool.ReleaseFreeMemory();
    }
  });
  EXPECT_EQ(pool.counters().hits + pool.counters().allocations, 24000);
}

}  // namespace
}  // namespace rillet
