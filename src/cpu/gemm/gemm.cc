#include "cpu/gemm/gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/shape_rules.h"
#include "cpu/caches.h"
#include "cpu/instruction_set.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums take three quarters of the registers, which leaves room for its weights and an
// input.
constexpr int kMaxVectors = kLanes >= 16 ? 4 : kLanes >= 8 ? 3 : 2;
constexpr int kMaxRows = 8;
constexpr int MostRows(int vectors) { return std::min(kMaxRows, kRegisters * 3 / 4 / vectors); }
constexpr int kMostRows[] = {0, MostRows(1), MostRows(2), MostRows(3), MostRows(4)};
constexpr int kUnrolled = 4;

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
  // Of the next tile's first sum.
  int64_t offset, column;
  // Lanes of the last vector that are real columns.
  int64_t live;
  bool has_partial_sums;
  // Empty before the last slab.
  BoundEpilogue epilogue;
  bool fetches_c;
  // What to fetch meanwhile: so many addresses, this far apart, for each kUnrolled steps. They go
  // into the first-level cache if they are `near`, and else into the second.
  bool near;
  const char* ahead;
  int64_t fetches, ahead_step;
};

// Makes the compiler read the tiles' fields again, and not park them in vector registers.
HWY_INLINE void ForgetRegisters() { asm volatile("" ::: "memory"); }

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
HWY_INLINE void Accumulate(Tiles& t, SumTile<kRows, kVectors>& sums) {
  const Floats d;
  const float* a[kRows];
  if (t.row_starts != nullptr) {
    Unrolled<kRows>([&](int r) RILLET_INLINED { a[r] = t.a + t.row_starts[r]; });
    t.row_starts += kRows;
  } else {
    Unrolled<kRows>([&](int r) RILLET_INLINED { a[r] = r == 0 ? t.a : a[r - 1] + t.a_row; });
    t.a = a[kRows - 1] + t.a_row;
  }
  constexpr int kDirect = DirectRows(kRows, kVectors);
  const float* b = t.b;
  const char* ahead = t.ahead;
  // Direct rows keep their pointers at this step, since an index would split their instructions.
  int64_t step = 0;
  const auto advance = [&](int64_t by) RILLET_INLINED {
    Unrolled<kRows>([&](int r) RILLET_INLINED {
      if (r < kDirect) Advance(a[r], by);
    });
    return by;
  };
  const auto add = [&](int i) RILLET_INLINED {
    V weights[kVectors];
    Unrolled<kVectors>([&](int v) RILLET_INLINED { weights[v] = hn::Load(d, b + v * kLanes); });
    b += kVectors * kLanes;
    Unrolled<kRows>([&](int r) RILLET_INLINED {
      const auto add_row = [&](const auto& input) RILLET_INLINED {
        Unrolled<kVectors>(
            [&](int v) RILLET_INLINED { AddProduct(input, weights[v], sums.values[r][v]); });
      };
      r < kDirect ? add_row(a[r][i]) : add_row(hn::Set(d, a[r][step + i]));
    });
  };
  for (const int64_t* piece = t.pieces; piece != t.pieces_end; ++piece) {
    step += advance(*piece - step);
    for (const int64_t end = step + (t.piece_depth & -kUnrolled); step != end;
         step += advance(kUnrolled)) {
      for (int64_t left = t.fetches; left > 0; --left, ahead += t.ahead_step)
        t.near ? __builtin_prefetch(ahead, 0, 3) : __builtin_prefetch(ahead, 0, 2);
      Unrolled<kUnrolled>(add);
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
HWY_INLINE void Store(const Tiles& t, SumTile<kRows, kVectors>& sums) {
  const typename SumTile<kRows, kVectors>::Place place = {t.offset, t.column, t.c_row, t.live};
  if (t.has_partial_sums) sums.template Add<kWhole>(t.c, place);
  sums.template Finish<kWhole>(t.epilogue, t.c, place);
}

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Tiles& t, int64_t count) {
  for (; count > 0; --count) {
    // These arrive while the sums are made.
    const auto fetch = [&](const float* from) RILLET_INLINED {
      Unrolled<kRows>([&](int) RILLET_INLINED {
        Unrolled<kVectors>([&](int v) RILLET_INLINED { __builtin_prefetch(from + v * kLanes); });
        Advance(from, t.c_row);
      });
    };
    if (t.fetches_c) fetch(t.c + t.offset);
    if (t.epilogue.residual != nullptr) fetch(t.epilogue.residual + t.offset);
    SumTile<kRows, kVectors> sums;
    sums.Clear();
    ForgetRegisters();
    Accumulate(t, sums);
    ForgetRegisters();
    t.live == kLanes ? Store<true>(t, sums) : Store<false>(t, sums);
    ForgetRegisters();
    t.offset += kRows * t.c_row;
  }
}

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

// One call of Gemm::Multiply(). Each slab, which is part of a panel's depth, is multiplied by all
// the rows while the next is fetched.
class BlockProduct {
 public:
  BlockProduct(const Gemm& gemm, const Gemm::Block& block)
      : gemm_(gemm),
        block_(block),
        near_(block.cold && block.rows <= 3 * Gemm::kTileRows),
        piece_depth_(block.pieces.empty() ? 1 : gemm.depth() / std::ssize(block.pieces)) {}

  void Run() {
    const int64_t depth = gemm_.depth(), slab = SlabDepth();
    // So much of the rows' depth as stays in the second-level cache meets every panel in turn.
    const int64_t fitting = caches_.second / 10;
    const int64_t pass = block_.row_starts != nullptr || block_.rows * depth <= fitting
                             ? depth
                             : std::max<int64_t>(fitting / block_.rows / slab, 1) * slab;
    for (int64_t first = 0; first < depth; first += pass) {
      const int64_t end = std::min(first + pass, depth);
      for (int64_t panel = block_.first_panel; panel < block_.end_panel; ++panel) {
        // The last panel may be narrower, and so take taller tiles.
        if (const int most = kMostRows[gemm_.stored_columns(panel) / kLanes]; most != most_rows_)
          runs_ = DivideRows(block_, most_rows_ = most, room_);
        const float* const after = panel + 1 < block_.end_panel ? Weights(panel + 1, first)
                                   : end < depth                ? Weights(block_.first_panel, end)
                                                                : block_.next;
        for (int64_t step = first; step < end; step += slab) {
          MultiplySlab(panel, step, std::min(slab, end - step),
                       step + slab < end ? Weights(panel, step + slab) : after);
        }
      }
    }
  }

 private:
  int64_t SlabDepth() const {
    const int64_t bytes = near_ ? caches_.first / 3 : caches_.second * 3 / 32;
    const int64_t all = gemm_.depth() * gemm_.panel_columns() * 4;
    if (all <= bytes) return gemm_.depth();
    return RoundUp(CeilDiv(gemm_.depth(), CeilDiv(all, bytes)),
                   block_.pieces.empty() ? 16 : piece_depth_);
  }

  const float* Weights(int64_t panel, int64_t step) const {
    return block_.packed + panel * gemm_.panel_columns() * gemm_.depth() +
           step * gemm_.stored_columns(panel);
  }

  void MultiplySlab(int64_t panel, int64_t step, int64_t depth, const float* next) const {
    const Gemm::Block& block = block_;
    const int64_t column = panel * gemm_.panel_columns();
    const int64_t width = gemm_.stored_columns(panel);
    const int64_t columns = std::min(width, gemm_.columns() - column);
    const bool last = step + depth == gemm_.depth();
    // Rows that are not in pieces have one in each slab.
    const bool whole = block.pieces.empty();
    const int64_t first_piece = whole ? 0 : step / piece_depth_;
    const int64_t end_piece = whole ? 1 : first_piece + depth / piece_depth_;
    const auto clip = [&](int64_t piece) { return std::clamp(piece, first_piece, end_piece); };
    Tiles t = {
        .a = block.a,
        .a_row = block.a_row,
        .row_starts = block.row_starts,
        .piece_depth = whole ? depth : piece_depth_,
        .c = block.c,
        .c_row = block.c_row,
        .offset = column,
        .column = column,
        .live = columns - (width - kLanes),
        .has_partial_sums = step > 0,
        .epilogue = last ? block.epilogue : BoundEpilogue(),
        // Where memory is quick, the store queue hides the misses of a tile that only writes.
        .fetches_c = !block.cached && (step > 0 ? !near_ : caches_.slow_memory),
        .near = near_};
    if (block.cold && next != nullptr) {
      // The tiles share the fetching evenly.
      int64_t turns = 0;
      for (const TileRun& run : runs_)
        turns += run.tiles * (clip(run.live.end) - clip(run.live.first));
      const int64_t bytes =
          CeilDiv(depth * width * 4, std::max<int64_t>(turns * (t.piece_depth / kUnrolled), 1));
      t.ahead = reinterpret_cast<const char*>(next);
      t.fetches = CeilDiv(bytes, 64);
      t.ahead_step = CeilDiv(bytes, t.fetches);
    } else if (!block.cached && block.row_starts == nullptr && panel == block.first_panel &&
               block.a_row == depth) {
      // Each tile fetches the rows of the next.
      t.ahead = reinterpret_cast<const char*>(block.a + runs_[0].rows * depth);
      t.fetches = 2;
      t.ahead_step = runs_[0].rows * kUnrolled * 2;
    }
    for (const TileRun& run : runs_) {
      const int64_t* const pieces = whole ? &step : block.pieces.data();
      t.pieces = pieces + clip(run.live.first);
      t.pieces_end = pieces + clip(run.live.end);
      t.b = Weights(panel, step + (clip(run.live.first) - first_piece) * t.piece_depth);
      kKernels[(run.rows - 1) * kMaxVectors + width / kLanes - 1](t, run.tiles);
    }
    if (last) block.epilogue.ActivateStored(block.c + column, columns, block.rows, block.c_row);
  }

  const Gemm& gemm_;
  const Gemm::Block& block_;
  const Caches& caches_ = Caches::OfThisProcessor();
  // With so few rows that memory bounds them, the weights only flow evenly in slabs so small that
  // two fit in the first-level cache.
  const bool near_;
  const int64_t piece_depth_;
  TileRun room_[Gemm::kMaxRangedRows / MostRows(kMaxVectors)];
  int most_rows_ = 0;
  std::span<const TileRun> runs_;
};

void MultiplyBlock(const Gemm& gemm, const Gemm::Block& block) { BlockProduct(gemm, block).Run(); }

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

Gemm::Gemm(int64_t depth, int64_t columns)
    : Panels(depth, columns), multiply_(HWY_DYNAMIC_POINTER(MultiplyBlock)) {}

}  // namespace rillet::cpu
#endif
