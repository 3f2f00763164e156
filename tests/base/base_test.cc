#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "base/error.h"
#include "base/shape_rules.h"
#include "base/thread_pool.h"
#include "rillet/tensor.h"

namespace rillet {
namespace {

TEST(ThreadPool, CoversEveryItemOnceForConcurrentAndNestedCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int64_t count = 0; count < 200; ++count) {
      std::vector<int> visits(count);
      pool.ParallelFor(count, 1e5, [&](int64_t begin, int64_t end) {
        pool.Run(static_cast<int>(end - begin), [&](int item) { ++visits[begin + item]; });
      });
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  };
  const std::jthread other(call);
  call();
}

// It would wait for ever if a loop stayed on its caller.
TEST(ThreadPool, AWorkerJoinsALoopThatBeganWhileItWasBusy) {
  ThreadPool pool(2);
  std::latch busy(3);
  std::latch begun(1);
  const std::jthread first([&] {
    pool.Run(2, [&](int) {
      busy.count_down();
      begun.wait();
    });
  });
  busy.arrive_and_wait();
  std::latch both(2);
  pool.Run(2, [&](int task) {
    if (task == 0) begun.count_down();
    both.arrive_and_wait();
  });
  EXPECT_TRUE(both.try_wait());
}

TEST(ThreadPool, ServesLoopsThatNestMoreDeeplyThanItHasPlaces) {
  ThreadPool pool(2);
  std::atomic<int> tasks = 0;
  const std::function<void(int)> nest = [&](int depth) {
    pool.Run(3, [&](int task) {
      ++tasks;
      if (task == 1 && depth > 1) nest(depth - 1);
    });
  };
  nest(100);
  EXPECT_EQ(tasks, 300);
}

TEST(ThreadPool, ThrowsTheLowestTasksErrorAndCarriesOn) {
  ThreadPool pool(2);
  const Status status =
      Guard([&] { pool.Run(9, [](int task) { Require(task < 4, "task ", task); }); });
  EXPECT_EQ(status.message(), "task 4");
  std::atomic<int> sum = 0;
  pool.Run(4, [&](int task) { sum += task; });
  EXPECT_EQ(sum, 6);
}

TEST(Shapes, BroadcastWithUnknownDimensions) {
  EXPECT_EQ(BroadcastShapes({-1, 1, -1, 4}, {-1, 3, -1}), (Shape{-1, -1, 3, 4}));
  EXPECT_EQ(BroadcastShapes({1}, {0}), Shape{0});
  EXPECT_THROW(BroadcastShapes({2}, {3}), Error);
}

TEST(Tensors, PastTheLimitsAreRefused) {
  const int64_t huge = int64_t{1} << 32;
  EXPECT_THROW(Tensor(DType::kFloat32, {0, huge, huge}), Error);
  EXPECT_THROW(Tensor(DType::kFloat32, {-1}), Error);
  EXPECT_THROW(Shape::Filled(kMaxRank + 1, 1), Error);
  EXPECT_EQ(Guard([&] { return Tensor(DType::kFloat32, {huge, 1024}); }).status().code(),
            Code::kResourceExhausted);
  EXPECT_THROW(Tensor(DType::kFloat32, {4}).View({3}, 2), Error);
}

}  // namespace
}  // namespace rillet
