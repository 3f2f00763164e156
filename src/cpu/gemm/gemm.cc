#include "cpu/gemm/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/shape_rules.h"
#include "cpu/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
// A tile's sums, its weights and one input must fit in 32 registers, or in 16.
constexpr int kMaxVectors = kLanes >= 16 ? 4 : kLanes >= 8 ? 3 : 2;
constexpr int kMaxRows = 8;
constexpr int MostRows(int64_t vectors) {
  return std::min<int>(kMaxRows, (kLanes >= 16 ? 24 : 12) / vectors);
}
// The weights of one pass over the rows, in bytes. They are read again for every tile.
constexpr int64_t kSlabBytes = 96 << 10;

// Tiles that multiply by one slab of a panel. A kernel moves it on past those that it has done.
struct Tiles {
  const float* a;
  int64_t a_row;
  const int64_t* row_starts;
  const int64_t* pieces;
  const int64_t* pieces_end;
  int64_t piece_depth;
  const float* b;
  float* c;
  int64_t c_row;
  // Lanes of the last vector that are real columns.
  int64_t live;
  // Null, or false, unless they apply to this slab.
  const float* scale;
  const float* bias;
  const float* residual;
  bool has_partial_sums;
  bool has_low, has_high;
  float low, high;
  // What to fetch into the second-level cache, and how far that moves in two steps.
  const char* ahead;
  int64_t ahead_step;
};

// Makes the compiler read the tiles' fields again, and not park them in vector registers.
HWY_INLINE void ForgetRegisters() { asm volatile("" ::: "memory"); }

// Makes it step from row to row, and not work out every address in advance.
template <class T>
HWY_INLINE void Advance(T*& pointer, int64_t by) {
  pointer += by;
  asm("" : "+r"(pointer));
}

// How many of a tile's rows have their inputs read by the multiplications themselves. That takes
// fewer instructions, which is what counts on a core that another thread shares, but more loads.
constexpr int DirectRows(int rows, int vectors) {
  if (HWY_TARGET > HWY_AVX3) return 0;
  return vectors == 1 ? rows : rows / 3;
}

// Left to itself the compiler reorders the steps, and then runs out of registers.
HWY_INLINE void AddProduct(hn::Vec<Floats> input, hn::Vec<Floats> weights, hn::Vec<Floats>& sum) {
#if HWY_TARGET <= HWY_AVX2
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(input.raw));
#else
  sum = hn::MulAdd(input, weights, sum);
#endif
}

HWY_INLINE void AddProduct(const float& input, hn::Vec<Floats> weights, hn::Vec<Floats>& sum) {
#if HWY_TARGET <= HWY_AVX3
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "m"(input));
#else
  AddProduct(hn::Set(Floats(), input), weights, sum);
#endif
}

template <int kRows, int kVectors>
struct Sums {
  template <class Visit>
  HWY_INLINE void ForEachRow(Visit visit) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) visit(values[r], r);
  }
  template <class Visit>
  static HWY_INLINE void ForEachVector(Visit visit) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) visit(v);
  }

  hn::Vec<Floats> values[kRows][kVectors];
};

#define RILLET_INLINED __attribute__((always_inline)) HWY_ATTR

template <int kRows, int kVectors>
HWY_INLINE void Accumulate(Tiles& t, Sums<kRows, kVectors>& sums) {
  const Floats d;
  const float* a[kRows];
  if (t.row_starts != nullptr) {
    sums.ForEachRow([&](auto&, int r) RILLET_INLINED { a[r] = t.a + t.row_starts[r]; });
    t.row_starts += kRows;
  } else {
    sums.ForEachRow([&](auto&, int r) RILLET_INLINED { a[r] = r == 0 ? t.a : a[r - 1] + t.a_row; });
    t.a = a[kRows - 1] + t.a_row;
  }
  constexpr int kDirect = DirectRows(kRows, kVectors);
  constexpr int kUnrolled = 4;
  const float* b = t.b;
  const char* ahead = t.ahead;
  // Direct rows keep their pointers at this step, since an index would split their instructions.
  int64_t step = 0;
  const auto advance = [&](int64_t by) RILLET_INLINED {
    sums.ForEachRow([&](auto&, int r) RILLET_INLINED {
      if (r < kDirect) Advance(a[r], by);
    });
    return by;
  };
  const auto add = [&](int i) RILLET_INLINED {
    hn::Vec<Floats> weights[kVectors];
    sums.ForEachVector([&](int v) RILLET_INLINED { weights[v] = hn::Load(d, b + v * kLanes); });
    b += kVectors * kLanes;
    sums.ForEachRow([&](auto& row, int r) RILLET_INLINED {
      const auto add_row = [&](const auto& input) RILLET_INLINED {
        sums.ForEachVector([&](int v) RILLET_INLINED { AddProduct(input, weights[v], row[v]); });
      };
      r < kDirect ? add_row(a[r][i]) : add_row(hn::Set(d, a[r][step + i]));
    });
  };
  for (const int64_t* piece = t.pieces; piece != t.pieces_end; ++piece) {
    step += advance(*piece - step);
    for (const int64_t end = step + (t.piece_depth & -kUnrolled); step != end;
         step += advance(kUnrolled)) {
#pragma GCC unroll 4
      for (int i = 0; i < kUnrolled; ++i) {
        if (i % 2 == 0) __builtin_prefetch(ahead += t.ahead_step, 0, 2);
        add(i);
      }
    }
#pragma GCC unroll 1
    for (const int64_t end = step + (t.piece_depth & (kUnrolled - 1)); step != end;
         step += advance(1))
      add(0);
  }
  t.ahead = ahead;
}

// kWhole says that the last vector is full.
template <bool kWhole, int kRows, int kVectors>
HWY_INLINE void Finish(const Tiles& t, Sums<kRows, kVectors>& sums) {
  const Floats d;
  const size_t live = t.live;
  const auto load = [&](const float* row, int v) RILLET_INLINED {
    return kWhole || v + 1 < kVectors ? hn::LoadU(d, row + v * kLanes)
                                      : hn::LoadN(d, row + v * kLanes, live);
  };
  const auto each = [&](auto change) RILLET_INLINED {
    sums.ForEachRow([&](auto& row, int) RILLET_INLINED {
      sums.ForEachVector([&](int v) RILLET_INLINED { row[v] = change(row[v]); });
    });
  };
  const int64_t c_row = t.c_row;
  const auto add = [&](const float* from) RILLET_INLINED {
    sums.ForEachRow([&](auto& row, int) RILLET_INLINED {
      sums.ForEachVector([&](int v) RILLET_INLINED { row[v] = hn::Add(row[v], load(from, v)); });
      Advance(from, c_row);
    });
  };
  if (t.scale != nullptr || t.bias != nullptr) {
    sums.ForEachVector([&](int v) RILLET_INLINED {
      const auto scale = t.scale != nullptr ? load(t.scale, v) : hn::Set(d, 1);
      const auto bias = t.bias != nullptr ? load(t.bias, v) : hn::Zero(d);
      sums.ForEachRow([&](auto& row, int)
                          RILLET_INLINED { row[v] = hn::MulAdd(row[v], scale, bias); });
    });
  }
  if (t.has_partial_sums) add(t.c);
  if (t.residual != nullptr) add(t.residual);
  if (t.has_low)
    each([low = hn::Set(d, t.low)](auto x) RILLET_INLINED { return math::AtLeast(x, low); });
  if (t.has_high)
    each([high = hn::Set(d, t.high)](auto x) RILLET_INLINED { return math::AtMost(x, high); });
  float* c = t.c;
  sums.ForEachRow([&](auto& row, int) RILLET_INLINED {
    sums.ForEachVector([&](int v) RILLET_INLINED {
      if (kWhole || v + 1 < kVectors) {
        hn::StoreU(row[v], d, c + v * kLanes);
      } else {
        hn::StoreN(row[v], d, c + v * kLanes, live);
      }
    });
    Advance(c, c_row);
  });
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Tiles& t, int64_t count) {
  for (; count > 0; --count) {
    Sums<kRows, kVectors> sums;
    // These arrive while the sums are made.
    const auto fetch = [&](const float* from) RILLET_INLINED {
      sums.ForEachRow([&](auto&, int) RILLET_INLINED {
        sums.ForEachVector([&](int v) RILLET_INLINED { __builtin_prefetch(from + v * kLanes); });
        Advance(from, t.c_row);
      });
    };
    fetch(t.c);
    if (t.residual != nullptr) fetch(t.residual);
    sums.ForEachRow([&](auto& row, int) RILLET_INLINED {
      sums.ForEachVector([&](int v) RILLET_INLINED { row[v] = hn::Zero(Floats()); });
    });
    ForgetRegisters();
    Accumulate(t, sums);
    ForgetRegisters();
    if (t.live == kLanes) {
      Finish<true>(t, sums);
    } else {
      Finish<false>(t, sums);
    }
    ForgetRegisters();
    t.c += kRows * t.c_row;
    if (t.residual != nullptr) t.residual += kRows * t.c_row;
  }
}

#undef RILLET_INLINED

template <int... kIndex>
constexpr auto TileKernels(std::integer_sequence<int, kIndex...>) {
  return std::array{
      &MultiplyTiles<std::min(kIndex / kMaxVectors + 1, MostRows(kIndex % kMaxVectors + 1)),
                     kIndex % kMaxVectors + 1>...};
}
constexpr auto kKernels = TileKernels(std::make_integer_sequence<int, kMaxRows * kMaxVectors>());

// Tiles in a row that have one height, and need the same pieces.
struct TileRun {
  int64_t rows, tiles;
  Gemm::PieceRange live;
};

// Rows are shared evenly, since a last tile of one or two would be slow.
std::span<TileRun> DivideRows(const Gemm::Block& block, int64_t most_rows, TileRun* runs) {
  const int64_t tiles = CeilDiv(block.rows, most_rows);
  const int64_t short_rows = block.rows / tiles, long_tiles = block.rows % tiles;
  if (block.live_pieces == nullptr) {
    const Gemm::PieceRange all = {0, std::max<int32_t>(block.pieces.size(), 1)};
    runs[0] = {short_rows, tiles - long_tiles, all};
    runs[1] = {short_rows + 1, long_tiles, all};
    return {runs, long_tiles > 0 ? 2U : 1U};
  }
  size_t count = 0;
  const Gemm::PieceRange* row = block.live_pieces;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    TileRun run = {short_rows + (tile < long_tiles ? 1 : 0), 1, *row};
    for (const auto* end = row + run.rows; row != end; ++row)
      run.live = {std::min(run.live.first, row->first), std::max(run.live.end, row->end)};
    if (count > 0 && runs[count - 1].rows == run.rows && runs[count - 1].live == run.live) {
      ++runs[count - 1].tiles;
    } else {
      runs[count++] = run;
    }
  }
  return {runs, count};
}

void MultiplyBlock(const Gemm& gemm, const Gemm::Block& block) {
  const Epilogue& epilogue = gemm.epilogue();
  const Bounds bounds = epilogue.bounds();
  const bool whole = block.pieces.empty();
  const int64_t piece_depth = whole ? 1 : gemm.depth() / std::ssize(block.pieces);
  const int64_t slabs = CeilDiv(gemm.depth() * gemm.panel_columns() * 4, kSlabBytes);
  const int64_t slab =
      slabs == 1 ? gemm.depth() : RoundUp(CeilDiv(gemm.depth(), slabs), piece_depth);
  TileRun room[Gemm::kMaxRangedRows / MostRows(kMaxVectors)];
  const std::span<TileRun> runs = DivideRows(block, MostRows(gemm.panel_columns() / kLanes), room);

  for (int64_t panel = block.first_panel; panel < block.end_panel; ++panel) {
    const int64_t column = panel * gemm.panel_columns();
    const int64_t width = gemm.stored_columns(panel);
    const int64_t columns = std::min(width, gemm.columns() - column);
    for (int64_t step = 0; step < gemm.depth(); step += slab) {
      const int64_t depth = std::min(slab, gemm.depth() - step);
      const bool last = step + depth == gemm.depth();
      const float* const b = block.packed + column * gemm.depth() + step * width;
      // Rows that are not in pieces have one in each slab.
      const int64_t first_piece = whole ? 0 : step / piece_depth;
      const int64_t end_piece = whole ? 1 : first_piece + depth / piece_depth;
      const auto clip = [&](int64_t piece) { return std::clamp(piece, first_piece, end_piece); };
      Tiles t = {.a = block.a,
                 .a_row = block.a_row,
                 .row_starts = block.row_starts,
                 .piece_depth = whole ? depth : piece_depth,
                 .c = block.c + column,
                 .c_row = block.c_row,
                 .live = columns - (width - kLanes),
                 .scale = block.scale != nullptr ? block.scale + column : nullptr,
                 .bias = step == 0 && epilogue.bias ? block.bias + column : nullptr,
                 .residual = last && epilogue.residual ? block.residual + column : nullptr,
                 .has_partial_sums = step > 0,
                 .has_low = last && bounds.low != Bounds().low,
                 .has_high = last && bounds.high != Bounds().high,
                 .low = bounds.low,
                 .high = bounds.high,
                 .ahead = reinterpret_cast<const char*>(b)};
      if (block.cold) {
        // The tiles share the fetching of the next slab, which lies right after this one.
        int64_t steps = 1;
        for (const TileRun& run : runs)
          steps += run.tiles * (clip(run.live.end) - clip(run.live.first)) * t.piece_depth;
        t.ahead += depth * width * 4;
        t.ahead_step = std::min<int64_t>(CeilDiv(depth * width * 8, steps), 128);
      } else if (block.row_starts == nullptr && panel == block.first_panel && slabs == 1) {
        // Each tile fetches the rows of the next.
        t.ahead = reinterpret_cast<const char*>(block.a + runs[0].rows * block.a_row);
        t.ahead_step = block.a_row == depth ? runs[0].rows * 8 : 0;
      }
      for (const TileRun& run : runs) {
        const int64_t* const pieces = whole ? &step : block.pieces.data();
        t.pieces = pieces + clip(run.live.first);
        t.pieces_end = pieces + clip(run.live.end);
        t.b = b + (clip(run.live.first) - first_piece) * t.piece_depth * width;
        kKernels[(run.rows - 1) * kMaxVectors + width / kLanes - 1](t, run.tiles);
      }
    }
    if (!bounds.suffice) epilogue.Activate(block.c + column, columns, block.rows, block.c_row);
  }
}

int64_t CountLanes() { return kLanes; }
int64_t CountPanelVectors() { return kMaxVectors; }

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(MultiplyBlock);
HWY_EXPORT(CountLanes);
HWY_EXPORT(CountPanelVectors);

[[maybe_unused]] const bool kCapped = CapInstructionSet();

}  // namespace

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(CountLanes)(); }
int64_t PanelVectors() { return HWY_DYNAMIC_DISPATCH(CountPanelVectors)(); }

Gemm::Gemm(int64_t depth, int64_t columns, const Epilogue& epilogue)
    : Panels(depth, columns), epilogue_(epilogue), multiply_(HWY_DYNAMIC_POINTER(MultiplyBlock)) {}

}  // namespace rillet::cpu
#endif
