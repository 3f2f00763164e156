#include "cpu/copy/strided_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

namespace rillet::cpu {
namespace {

// A box's place in a buffer: its axes in any order, with gaps, reversals and perhaps repeats.
struct Placement {
  Placement(const Shape& dims, bool may_repeat, std::mt19937& random) : strides(dims) {
    std::vector<int> order(dims.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    if (random() % 2 == 0) std::ranges::shuffle(order, random);
    for (const int axis : order) {
      const unsigned kind = random() % 8;
      strides[axis] = kind == 0 && may_repeat ? 0 : kind == 1 ? -size : size;
      if (strides[axis] < 0) first += (dims[axis] - 1) * size;
      if (strides[axis] != 0) size = size * dims[axis] + (kind == 2 ? 1 : 0);
    }
  }

  int64_t Offset(const Shape& dims, int64_t index) const {
    int64_t offset = first;
    for (int axis = 0; axis < dims.rank(); index /= dims[axis++]) {
      offset += index % dims[axis] * strides[axis];
    }
    return offset;
  }

  Shape strides;
  int64_t first = 0;
  int64_t size = 1;
};

TEST(StridedCopy, MatchesCopyingOneElementAtATime) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test must repeat.
  ThreadPool pool(3);
  for (int round = 0; round < 600; ++round) {
    // Every fifteenth box is large enough for several tiles and threads.
    const int64_t budget = round % 15 == 0 ? 40000 : 300;
    const size_t bytes = random() % 2 == 0 ? 4 : size_t{1} << random() % 5;
    Shape dims;
    for (unsigned rank = random() % 5; rank > 0; --rank) {
      const int64_t room = budget / dims.elements();
      dims.push_back(1 + random() % (rank == 1 ? room : std::min<int64_t>(room, budget / 200 + 8)));
    }
    std::ranges::shuffle(dims, random);
    const Placement from(dims, true, random);
    const Placement to(dims, false, random);
    std::vector<uint8_t> source(from.size * bytes);
    std::ranges::generate(source, std::ref(random));
    std::vector<uint8_t> expected(to.size * bytes);
    std::vector<uint8_t> actual = expected;
    for (int64_t i = 0, count = dims.elements(); i < count; ++i) {
      std::memcpy(&expected[to.Offset(dims, i) * bytes], &source[from.Offset(dims, i) * bytes],
                  bytes);
    }
    StridedCopy(bytes, dims, from.strides, to.strides)
        .Run(&source[from.first * bytes], &actual[to.first * bytes], pool);
    ASSERT_TRUE(actual == expected) << bytes << " bytes, " << dims.ToString() << " from "
                                    << from.strides.ToString() << " to " << to.strides.ToString();
  }
}

}  // namespace
}  // namespace rillet::cpu
