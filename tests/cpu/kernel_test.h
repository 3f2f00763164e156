// What the tests of vector kernels share.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>
#include <random>
#include <vector>

#include "base/thread_pool.h"

namespace rillet::cpu {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

class KernelTest : public testing::Test {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  // Calls check(0) to check(rounds - 1) with each instruction set, up to the first failure.
  static void OnEveryTarget(int rounds, const std::function<void(int round)>& check) {
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      for (int round = 0; round < rounds && !HasFailure(); ++round) {
        SCOPED_TRACE(testing::Message() << hwy::TargetName(target) << ", round " << round);
        check(round);
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }

  int64_t Between(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  bool Flag() { return Between(0, 1) == 1; }

  // From -1 to 1.
  Floats Numbers(int64_t count) {
    Floats numbers(count);
    for (float& x : numbers) x = static_cast<float>(random_() % 2001) / 1000 - 1;
    return numbers;
  }

  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  ThreadPool pool_{2};
};

}  // namespace rillet::cpu
