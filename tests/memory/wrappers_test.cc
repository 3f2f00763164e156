// Allocators that stand on another one: the wrappers, scopes and the std::pmr adapter.
#include <cmath>
#include <cstring>

#include "tests/memory/support.h"

namespace rillet {
namespace {

TEST(Tracking, EnforcesALimitAndRecordsATrace) {
  const Faults faults;
  TrackingAllocator tracker(CpuAllocator(), {.limit = 100, .record_events = true});
  void* first = tracker.Allocate(60);
  EXPECT_EQ(tracker.Allocate(41), nullptr);
  EXPECT_THAT(tracker.ExhaustionReport(41), HasSubstr("in use 60 B of a limit of 100 B"));
  void* second = tracker.Allocate(40);
  EXPECT_EQ(tracker.RequestedSize(second), 40);
  for (void* block : {first, first, second}) tracker.Deallocate(block);
  EXPECT_EQ(Faults::messages.size(), 1);
  EXPECT_EQ(tracker.Stats(), (AllocatorStats{2, 0, 100, 60, 0, 100, 100, 100}));
  EXPECT_EQ(tracker.TakeEvents(),
            (std::vector<AllocationEvent>{{0, 60}, {1, 40}, {0, 60, true}, {1, 40, true}}));
}

TEST(Tracking, TheLimitHoldsAmongThreads) {
  TrackingAllocator tracker(CpuAllocator(), {.limit = 300});
  OnThreads(8, [&](int) {
    for (int step = 0; step < 2000; ++step) tracker.Deallocate(tracker.Allocate(100));
  });
  EXPECT_LE(tracker.Stats()->peak_bytes_in_use, 300);
  EXPECT_EQ(tracker.Stats()->largest_free_block, 300);
}

TEST(GuardBand, CatchesAWriteOneByteOutside) {
  GuardBandAllocator guarded(CpuAllocator());
  for (const int at : {-1, 0, 12, 13}) {
    const Faults faults;
    auto* block = static_cast<char*>(guarded.Allocate(13, 4096));
    EXPECT_EQ(Address(block) % 4096, 0);
    block[at] = 0;
    guarded.Deallocate(block);
    ASSERT_EQ(Faults::messages.size(), at < 0 || at > 12);
    if (at < 0) {
      EXPECT_THAT(Faults::messages[0], HasSubstr("before the start"));
    }
  }
  EXPECT_EQ(guarded.Allocate(SIZE_MAX - 1), nullptr);
}

TEST(NanFill, FillsNewAndFreedBlocks) {
  BfcAllocator arena(std::make_unique<HostSubAllocator>());
  NanFillAllocator filled(arena);
  auto* block = static_cast<double*>(filled.Allocate(5000 * sizeof(double)));
  EXPECT_TRUE(std::isnan(block[0]) && std::isnan(block[4999]));
  EXPECT_EQ(block[5000], 0);
  block[7] = 1;
  filled.Deallocate(block);
  EXPECT_TRUE(std::isnan(block[7]));
}

TEST(NanFill, ReachesDeviceMemoryThroughItsCopier) {
  BfcAllocator arena(std::make_unique<UntouchableMemory>());
  size_t copied = 0;
  NanFillAllocator filled(arena, [&](void*, const void*, size_t bytes) { copied += bytes; });
  filled.Deallocate(filled.Allocate(40000));
  EXPECT_EQ(copied, 80000);
}

TEST(MemoryResource, ServesContainers) {
  BfcAllocator arena(std::make_unique<HostSubAllocator>(), {.limit = kMiB});
  MemoryResource resource(arena);
  {
    std::pmr::vector<char> bytes(1024, 'x', &resource);
    EXPECT_EQ(arena.Stats()->bytes_in_use, 1024);
    EXPECT_THROW(bytes.resize(2 * kMiB), std::bad_alloc);
  }
  EXPECT_EQ(arena.Stats()->bytes_in_use, 0);
  EXPECT_TRUE(resource.is_equal(MemoryResource(arena)));
  EXPECT_FALSE(resource.is_equal(MemoryResource(CpuAllocator())));
}

TEST(Scopes, FieldsLieSideBySideAndTheScopeGoesWithTheLast) {
  TrackingAllocator backing(CpuAllocator());
  StepScopes step;
  ASSERT_TRUE(step.Add(10, std::vector<int64_t>{100, 0, 64}, backing).ok());
  EXPECT_EQ(step.Add(13, std::vector<int64_t>{1}, backing).code(), Code::kAlreadyExists);
  EXPECT_EQ(step.Add(9, std::vector<int64_t>{1}, backing).code(), Code::kAlreadyExists);
  EXPECT_EQ(step.Add(20, std::vector<int64_t>{-1}, backing).code(), Code::kInvalidArgument);
  EXPECT_FALSE(step.Add(20, std::vector<int64_t>{INT64_MAX / 2, INT64_MAX / 2}, backing).ok());
  EXPECT_EQ(step.Find(14).status().code(), Code::kNotFound);

  Allocator& whole = *step.Find(10).value();
  Allocator& first = *step.Find(11).value();
  Allocator& last = *step.Find(13).value();
  EXPECT_EQ(first.Allocate(99), nullptr);
  EXPECT_EQ(first.ExhaustionReport(99), "scope id 11 has 100 bytes, not 99");
  void* a = first.Allocate(100);
  void* b = last.Allocate(64);
  EXPECT_EQ(Address(b) - Address(a), 128);
  EXPECT_EQ(first.Allocate(100), nullptr);
  EXPECT_EQ(whole.Allocate(192), a);
  first.Deallocate(a);
  whole.Deallocate(a);
  EXPECT_EQ(backing.Stats()->bytes_in_use, 192);
  last.Deallocate(b);
  EXPECT_EQ(backing.Stats()->bytes_in_use, 0);
  EXPECT_EQ(step.Find(11).status().code(), Code::kNotFound);
}

TEST(Scopes, BlocksOutliveTheirStep) {
  TrackingAllocator backing(CpuAllocator());
  std::vector<std::pair<Allocator*, void*>> fields(4);
  {
    StepScopes step;
    ASSERT_TRUE(step.Add(1, std::vector<int64_t>(5, 64), backing).ok());
    ASSERT_TRUE(step.Add(100, std::vector<int64_t>{7}, backing).ok());
    OnThreads(4, [&](int i) {
      Allocator* field = step.Find(2 + i).value();
      fields[i] = {field, field->Allocate(64)};
    });
  }
  EXPECT_EQ(backing.Stats()->bytes_in_use, 320);
  OnThreads(4, [&](int i) { fields[i].first->Deallocate(fields[i].second); });
  EXPECT_EQ(backing.Stats()->bytes_in_use, 0);
}

}  // namespace
}  // namespace rillet
