#include "cpu/copy/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/shape_rules.h"

namespace rillet::cpu {
namespace {

using Axis = StridedCopy::Axis;

// A tile fits in L1 twice over, and is the grain of parallel work.
constexpr int64_t kTileBytes = 16384;
// A transposed tile reads from this many rows, so few that power-of-two strides evict little.
constexpr int64_t kTransposedColumns = 32;

template <class Move>
void ForEachRun(const std::byte* from, std::byte* to, Axis rows, Axis columns, Move move) {
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t column = 0; column < columns.count; ++column) {
      move(from + row * rows.from + column * columns.from,
           to + row * rows.to + column * columns.to);
    }
  }
}

template <size_t kUnit>
void CopyFixed(const std::byte* from, std::byte* to, Axis rows, Axis columns, size_t) {
  ForEachRun(from, to, rows, columns, [](const std::byte* source, std::byte* target) {
    std::memcpy(target, source, kUnit);
  });
}

// Two overlapping moves cover any run of kPart to 2 * kPart bytes without a call.
template <size_t kPart>
void CopyShort(const std::byte* from, std::byte* to, Axis rows, Axis columns, size_t unit) {
  ForEachRun(from, to, rows, columns,
             [tail = unit - kPart](const std::byte* source, std::byte* target) {
               std::memcpy(target, source, kPart);
               std::memcpy(target + tail, source + tail, kPart);
             });
}

void CopyLong(const std::byte* from, std::byte* to, Axis rows, Axis columns, size_t unit) {
  ForEachRun(from, to, rows, columns, [unit](const std::byte* source, std::byte* target) {
    std::memcpy(target, source, unit);
  });
}

// Each row is one element, repeated densely.
template <size_t kUnit>
void Repeat(const std::byte* from, std::byte* to, Axis rows, Axis columns, size_t) {
  constexpr size_t kChunk = 16;
  const size_t bytes = columns.count * kUnit;
  for (int64_t row = 0; row < rows.count; ++row, from += rows.from, to += rows.to) {
    std::byte pattern[kChunk];
    for (size_t at = 0; at < kChunk; at += kUnit) std::memcpy(pattern + at, from, kUnit);
    size_t done = 0;
    for (; done + kChunk <= bytes; done += kChunk) std::memcpy(to + done, pattern, kChunk);
    for (; done < bytes; done += kUnit) std::memcpy(to + done, from, kUnit);
  }
}

// Four-byte elements, dense along rows in the source and along columns in the destination.
void TransposeWords(const std::byte* from, std::byte* to, Axis rows, Axis columns, size_t) {
  using Quad = uint32_t __attribute__((vector_size(16)));
  const int64_t whole_rows = rows.count & ~3;
  const int64_t whole_columns = columns.count & ~3;
  ForEachRun(from, to, {whole_rows / 4, 16, 4 * rows.to}, {whole_columns / 4, 4 * columns.from, 16},
             [&](const std::byte* source, std::byte* target) {
               const auto load = [&](int line) {
                 Quad quad;
                 std::memcpy(&quad, source + line * columns.from, sizeof quad);
                 return quad;
               };
               const auto store = [&](int line, Quad quad) {
                 std::memcpy(target + line * rows.to, &quad, sizeof quad);
               };
               const Quad a = load(0), b = load(1), c = load(2), d = load(3);
               const Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
               const Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
               const Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
               const Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
               store(0, __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5));
               store(1, __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7));
               store(2, __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5));
               store(3, __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7));
             });
  if (whole_columns < columns.count) {
    CopyFixed<4>(from + whole_columns * columns.from, to + whole_columns * 4,
                 {columns.count - whole_columns, columns.from, 4}, {whole_rows, 4, rows.to}, 4);
  }
  if (whole_rows < rows.count) {
    CopyFixed<4>(from + whole_rows * 4, to + whole_rows * rows.to,
                 {rows.count - whole_rows, 4, rows.to}, columns, 4);
  }
}

auto ChooseCopier(int64_t unit, const Axis& rows, const Axis& columns) {
  const bool repeats = columns.from == 0 && columns.to == unit;
  switch (unit) {
    case 1:
      return repeats ? Repeat<1> : CopyFixed<1>;
    case 2:
      return repeats ? Repeat<2> : CopyFixed<2>;
    case 4:
      if (repeats) return Repeat<4>;
      return rows.from == 4 && columns.to == 4 ? TransposeWords : CopyFixed<4>;
    case 8:
      return repeats ? Repeat<8> : CopyFixed<8>;
    case 16:
      return CopyFixed<16>;
    default:
      break;
  }
  if (unit < 4) return CopyShort<2>;
  if (unit < 8) return CopyShort<4>;
  if (unit < 16) return CopyShort<8>;
  if (unit <= 32) return CopyShort<16>;
  return unit <= 64 ? CopyShort<32> : CopyLong;
}

}  // namespace

StridedCopy::StridedCopy(size_t element_size, const Shape& dims, const Shape& from_strides,
                         const Shape& to_strides) {
  auto unit = static_cast<int64_t>(element_size);
  int rank = 0;
  for (int axis = 0; axis < dims.rank(); ++axis) {
    if (dims[axis] == 0) return;
    if (dims[axis] == 1) continue;
    const Axis next = {dims[axis], from_strides[axis] * unit, to_strides[axis] * unit};
    if (rank > 0 && outer_[rank - 1].from == next.from * next.count &&
        outer_[rank - 1].to == next.to * next.count) {
      outer_[rank - 1] = {outer_[rank - 1].count * next.count, next.from, next.to};
    } else {
      outer_[rank++] = next;
    }
  }
  if (rank > 0 && outer_[rank - 1].from == unit && outer_[rank - 1].to == unit) {
    unit *= outer_[--rank].count;
  }
  if (rank > 0) columns_ = outer_[--rank];

  // When the source is densest along another axis, that axis gives the rows, so that a tile uses
  // whole cache lines on both sides.
  bool transposed = false;
  for (int axis = 0; axis < rank && unit < 64 && std::abs(columns_.from) > unit; ++axis) {
    if (outer_[axis].from != unit) continue;
    std::rotate(outer_ + axis, outer_ + axis + 1, outer_ + rank);
    transposed = true;
    break;
  }
  if (rank > 0) rows_ = outer_[--rank];
  outer_rank_ = rank;

  const int64_t runs_per_tile = std::max<int64_t>(kTileBytes / unit, 1);
  const int64_t widest =
      transposed ? std::max(kTransposedColumns, (runs_per_tile / rows_.count) & ~3) : runs_per_tile;
  tile_columns_ = std::min(columns_.count, widest);
  tile_rows_ = std::min(rows_.count, std::max<int64_t>(runs_per_tile / tile_columns_ & ~3, 1));
  tiles_ = CeilDiv(rows_.count, tile_rows_) * CeilDiv(columns_.count, tile_columns_);
  for (int axis = 0; axis < rank; ++axis) tiles_ *= outer_[axis].count;
  unit_ = unit;
  copy_tile_ = ChooseCopier(unit, rows_, columns_);
}

void StridedCopy::Run(const void* from, void* to, ThreadPool& pool) const {
  constexpr double kCyclesPerByte = 0.125;
  if (tiles_ > 1) {
    const double cycles = (1 + unit_ * kCyclesPerByte) * tile_rows_ * tile_columns_;
    pool.ParallelFor(tiles_, cycles,
                     [&](int64_t begin, int64_t end) { RunTiles(from, to, begin, end); });
  } else if (unit_ > kTileBytes) {
    pool.ParallelFor(unit_, kCyclesPerByte, [&](int64_t begin, int64_t end) {
      std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                  end - begin);
    });
  } else {
    Run(from, to);
  }
}

void StridedCopy::RunTiles(const void* from, void* to, int64_t begin, int64_t end) const {
  const auto* source = static_cast<const std::byte*>(from);
  auto* target = static_cast<std::byte*>(to);
  if (tiles_ <= 1) {
    if (begin < end) copy_tile_(source, target, rows_, columns_, unit_);
    return;
  }
  const int64_t across = CeilDiv(columns_.count, tile_columns_);
  const int64_t down = CeilDiv(rows_.count, tile_rows_);
  int64_t column = begin % across * tile_columns_;
  int64_t row = begin / across % down * tile_rows_;
  int64_t position[kMaxRank];
  int64_t plane = begin / across / down;
  for (int axis = outer_rank_ - 1; axis >= 0; --axis) {
    position[axis] = plane % outer_[axis].count;
    plane /= outer_[axis].count;
    source += position[axis] * outer_[axis].from;
    target += position[axis] * outer_[axis].to;
  }
  for (int64_t tile = begin; tile < end; ++tile) {
    copy_tile_(source + row * rows_.from + column * columns_.from,
               target + row * rows_.to + column * columns_.to,
               {std::min(tile_rows_, rows_.count - row), rows_.from, rows_.to},
               {std::min(tile_columns_, columns_.count - column), columns_.from, columns_.to},
               unit_);
    column += tile_columns_;
    if (column < columns_.count) continue;
    column = 0;
    row += tile_rows_;
    if (row < rows_.count) continue;
    row = 0;
    for (int axis = outer_rank_ - 1; axis >= 0; --axis) {
      const Axis& outer = outer_[axis];
      const int64_t step = position[axis] + 1 < outer.count ? 1 : -position[axis];
      position[axis] += step;
      source += step * outer.from;
      target += step * outer.to;
      if (step > 0) break;
    }
  }
}

}  // namespace rillet::cpu
