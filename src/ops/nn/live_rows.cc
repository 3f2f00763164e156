// Only the compiler writes these nodes, so their attributes and row numbers are trusted.
#include "graph/live_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/op_support.h"

namespace rillet {
namespace {

// With so few, there is too little to gain to give up fixed shapes.
constexpr int64_t kMaxFixedRows = 24;
// A norm's sum of squares does not overflow below this.
constexpr float kModerate = 1e15F;

// Sets `live` for the positions of one sequence that its mask lets through.
void FindUnmasked(const float* mask, int64_t length, double gap, bool* live) {
  const double greatest = *std::max_element(mask, mask + length);
  const bool usable = std::isfinite(greatest) &&
                      std::none_of(mask, mask + length, [](float x) { return std::isnan(x); });
  // Adding a huge number to a score rounds it.
  gap += 1e-6 * std::abs(greatest);
  for (int64_t i = 0; i < length; ++i) live[i] = !usable || greatest - mask[i] < gap;
}

void FindUnmasked(const bool* mask, int64_t length, bool* live) {
  const bool any = std::find(mask, mask + length, true) != mask + length;
  for (int64_t i = 0; i < length; ++i) live[i] = mask[i] || !any;
}

Kernel PrepareLiveRows(PrepareContext& c) {
  const int64_t batch = c.shape(0)[0], length = c.shape(0).back();
  const int64_t count = MultiplyDims(batch, length);
  for (int i = 1; i < c.num_inputs(); ++i)
    MergeShapes(c.shape(i).Slice(0, 2), {batch, length}, "the rows of a tensor and of its mask");
  if (count >= 0 && count <= kMaxFixedRows) {
    Tensor all(DType::kInt64, {count});
    std::iota(all.data<int64_t>(), all.data<int64_t>() + count, 0);
    c.SetConstant(0, std::move(all));
    return {};
  }
  c.Promise(0, Shape{kUnknownDim});
  if (c.shapes_only()) return {};
  c.ReserveScratch(count);
  return [=, gap = c.attr("gap").AsFloat(), kept = c.attr("kept").AsInts(),
          factors = c.attr("N").AsInt()](RunContext& r) {
    bool* const live = r.scratch<bool>();
    for (int64_t first = 0; first < count; first += length) {
      r.input(0).dtype() == DType::kBool
          ? FindUnmasked(r.in<bool>(0) + first, length, live + first)
          : FindUnmasked(r.in<float>(0) + first, length, gap, live + first);
      for (const int64_t position : kept)
        live[first + (position % length + length) % length] = true;
    }
    for (int input = 1; input < r.num_inputs(); ++input) {
      const int64_t width = r.input(input).size() / count;
      const auto matters = [bound = input <= factors ? 0 : kModerate](float x) {
        return !(std::abs(x) <= bound);
      };
      for (int64_t row = 0; row < count; ++row) {
        const float* from = r.in<float>(input) + row * width;
        if (input <= factors) {
          live[row] = live[row] || std::any_of(from, from + width, matters);
        } else if (std::any_of(from, from + width, matters)) {
          // Attention takes a NaN to every row, where no factor of 0 hides it.
          std::fill_n(live, count, true);
          break;
        }
      }
    }
    auto* rows = r.Allocate(0, {std::count(live, live + count, true)}).data<int64_t>();
    for (int64_t row = 0; row < count; ++row) {
      if (live[row]) *rows++ = row;
    }
  };
}

// Gives the output these leading axes. Returns the size of a row, or 0 if nothing is to be copied.
int64_t SetRows(PrepareContext& c, int64_t batch, int64_t length) {
  Shape shape = c.shape(0);
  const int64_t given = shape.Product(0, 2);
  shape[0] = batch;
  shape[1] = length;
  if (given >= 0 && given == shape.Product(0, 2)) {
    c.SetView(0, 0, shape);
    return 0;
  }
  c.SetShape(0, shape);
  return c.shapes_only() ? 0 : shape.Product(2, shape.rank());
}

Kernel PrepareTakeRows(PrepareContext& c) {
  const int64_t width = SetRows(c, 1, c.shape(1)[0]);
  if (width == 0) return {};
  return [width](RunContext& r) {
    r.pool().ParallelFor(r.input(1).size(), 0.25 * width, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        std::copy_n(r.in<float>(0) + r.in<int64_t>(1)[i] * width, width,
                    r.out<float>(0) + i * width);
    });
  };
}

Kernel PreparePutRows(PrepareContext& c) {
  const int64_t width = SetRows(c, c.shape(2)[0], c.shape(2).back());
  if (width == 0) return {};
  return [width](RunContext& r) {
    const std::span<const int64_t> rows = r.input(1).values<int64_t>();
    r.pool().ParallelFor(r.output(0).size() / width, 0.25 * width, [&](int64_t begin, int64_t end) {
      auto next = std::ranges::lower_bound(rows, begin);
      for (int64_t row = begin; row < end; ++row) {
        float* to = r.out<float>(0) + row * width;
        if (next != rows.end() && *next == row) {
          std::copy_n(r.in<float>(0) + (next++ - rows.begin()) * width, width, to);
        } else {
          std::fill_n(to, width, 0);
        }
      }
    });
  };
}

const OpRegistration kOps = {
    {kLiveRowsOp, "mask: T, factors: N*float32, sources: M*float32 -> rows: int64",
     "T: type; N: int; M: int; gap: float; kept: list(int)", PrepareLiveRows, kPartialShapes},
    {kTakeRowsOp, "input: float32, rows: int64 -> output: float32", "", PrepareTakeRows,
     kPartialShapes},
    {kPutRowsOp, "input: float32, rows: int64, mask: T -> output: float32", "T: type",
     PreparePutRows, kPartialShapes},
};

}  // namespace
}  // namespace rillet
