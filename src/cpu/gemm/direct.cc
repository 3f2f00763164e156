#include "cpu/gemm/direct.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/direct.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

// A tile of one vector may be cut short by the matrix's edge; wider ones are whole.
template <int kRows, int kVectors>
HWY_NOINLINE void Tile(const DirectProduct& p, int64_t row, int64_t column) {
  const Floats d;
  const int64_t live = std::min(p.columns - column, kLanes);
  // Steps take turns among several sets of sums, if one set is too few to keep a core busy.
  constexpr int kSets = std::clamp(8 / (kRows * kVectors), 1, 4);
  SumTile<kRows, kVectors> sums[kSets];
  Unrolled<kSets>([&](int set) RILLET_INLINED { sums[set].Clear(); });

  const float* a = p.a + row * p.a_row;
  const float* b = p.b + column;
  const auto add = [&](int set) RILLET_INLINED {
    sums[set].ForEach([&](V& sum, int r, int v) RILLET_INLINED {
      const V weights = kVectors == 1 ? hn::LoadN(d, b, live) : hn::LoadU(d, b + v * kLanes);
      sum = hn::MulAdd(hn::Set(d, a[r * p.a_row]), weights, sum);
    });
    a += p.a_column;
    b += p.b_row;
  };
  int64_t left = p.depth;
  for (; left >= kSets; left -= kSets) Unrolled<kSets>(add);
  for (; left > 0; --left) add(0);
  Unrolled<kSets - 1>([&](int set) RILLET_INLINED {
    sums[0].ForEach([&](V& sum, int r, int v)
                        RILLET_INLINED { sum = hn::Add(sum, sums[set + 1].values[r][v]); });
  });
  sums[0].template Finish<(kVectors > 1)>(p.epilogue, p.c,
                                          {row * p.c_row + column, column, p.c_row, live});
}

template <int kRows>
void Strip(const DirectProduct& p, int64_t row) {
  int64_t column = 0;
  if constexpr (kRows < 4 || kRegisters > 16) {
    for (; column + 4 * kLanes <= p.columns; column += 4 * kLanes) Tile<kRows, 4>(p, row, column);
  }
  if constexpr (kLanes >= 8) {
    for (; column + 3 * kLanes <= p.columns; column += 3 * kLanes) Tile<kRows, 3>(p, row, column);
  }
  if constexpr (kRows == 1 || kLanes > 4) {
    for (; column + 2 * kLanes <= p.columns; column += 2 * kLanes) Tile<kRows, 2>(p, row, column);
  }
  for (; column < p.columns; column += kLanes) Tile<kRows, 1>(p, row, column);
}

// The sums of neighbouring lanes: those of `low`, and then those of `high`.
HWY_INLINE V AddPairs(V low, [[maybe_unused]] V high) {
#if HWY_TARGET == HWY_SCALAR
  return low;
#else
  return hn::Add(hn::ConcatEven(Floats(), high, low), hn::ConcatOdd(Floats(), high, low));
#endif
}

// Dense vectors of one length: one on its own, and `count` that lie `stride` apart.
struct DotOperands {
  const float* one;
  const float* many;
  int64_t stride, count, depth;
};

// The products of the one with the first kCount of the many, each still spread over
// kLanes / kCount lanes. Those past the last repeat it.
template <int kCount>
HWY_INLINE V Dots(const DotOperands& p, int64_t first) {
  if constexpr (kCount > 4) {
    const V low = Dots<kCount / 2>(p, first);
    const int64_t next = first + kCount / 2;
    return AddPairs(low, next < p.count ? Dots<kCount / 2>(p, next) : low);
  } else {
    const Floats d;
    const float* others[kCount];
    V sums[kCount];
    Unrolled<kCount>([&](int i) RILLET_INLINED {
      others[i] = p.many + std::min(first + i, p.count - 1) * p.stride;
      sums[i] = hn::Zero(d);
    });
    const auto add = [&](auto load) RILLET_INLINED {
      const V one = load(p.one);
      Unrolled<kCount>([&](int i)
                           RILLET_INLINED { sums[i] = hn::MulAdd(one, load(others[i]), sums[i]); });
    };
    int64_t at = 0;
    for (; at + kLanes <= p.depth; at += kLanes)
      add([&](const float* from) RILLET_INLINED { return hn::LoadU(d, from + at); });
    if (at < p.depth)
      add([&](const float* from) RILLET_INLINED { return hn::LoadN(d, from + at, p.depth - at); });
    if constexpr (kCount == 1) {
      return sums[0];
    } else {
      return AddPairs(AddPairs(sums[0], sums[1]), AddPairs(sums[2], sums[3]));
    }
  }
}

HWY_NOINLINE V VectorOfDots(const DotOperands& p) { return Dots<kLanes>(p, 0); }

// The lanes are columns of the result, or its rows if it has very few columns.
void MultiplyAlongDepth(const DirectProduct& p) {
  if (p.columns < 4 && p.rows > p.columns) {
    for (int64_t row = 0; row < p.rows; row += kLanes) {
      const int64_t live = std::min(p.rows - row, kLanes);
      for (int64_t column = 0; column < p.columns; ++column) {
        const V dots =
            VectorOfDots({p.b + column * p.b_column, p.a + row * p.a_row, p.a_row, live, p.depth});
        float each[kLanes];
        hn::StoreU(dots, Floats(), each);
        for (int64_t i = 0; i < live; ++i) {
          SumTile<1, 1> sum = {{{hn::Set(Floats(), each[i])}}};
          sum.Finish<false>(p.epilogue, p.c, {(row + i) * p.c_row + column, column, 0, 1});
        }
      }
    }
    return;
  }
  for (int64_t column = 0; column < p.columns; column += kLanes) {
    const int64_t live = std::min(p.columns - column, kLanes);
    for (int64_t row = 0; row < p.rows; ++row) {
      SumTile<1, 1> sums = {{{VectorOfDots(
          {p.a + row * p.a_row, p.b + column * p.b_column, p.b_column, live, p.depth})}}};
      sums.Finish<false>(p.epilogue, p.c, {row * p.c_row + column, column, 0, live});
    }
  }
}

void MultiplyDirectly(const DirectProduct& p) {
  const bool dense_column = p.columns == 1 && p.b_row == 1 && p.a_column == 1 && p.depth >= kLanes;
  if (p.b_column != 1 || dense_column) return MultiplyAlongDepth(p);
  int64_t row = 0;
  if constexpr (kLanes > 4) {
    for (; row + 4 <= p.rows; row += 4) Strip<4>(p, row);
    if (row + 3 == p.rows) return Strip<3>(p, row);
  }
  for (; row + 2 <= p.rows; row += 2) Strip<2>(p, row);
  if (row < p.rows) Strip<1>(p, row);
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {

HWY_EXPORT(MultiplyDirectly);

void DirectProduct::Run() const {
  constexpr int64_t kLongestRun = 4096;
  if (depth <= kLongestRun) {
    HWY_DYNAMIC_DISPATCH(MultiplyDirectly)(*this);
    return epilogue.ActivateStored(c, columns, rows, c_row);
  }
  // Summing by runs keeps the rounding error of a long sum small.
  DirectProduct run = *this;
  for (int64_t done = 0; done < depth; done += kLongestRun) {
    run.a = a + done * a_column;
    run.b = b + done * b_row;
    run.depth = std::min(kLongestRun, depth - done);
    run.epilogue = {.residual = done > 0 ? c : nullptr};
    HWY_DYNAMIC_DISPATCH(MultiplyDirectly)(run);
  }
  for (int64_t row = 0; row < rows; ++row)
    epilogue.At(row * c_row).Apply(c + row * c_row, 1, columns);
}

}  // namespace rillet::cpu
#endif
