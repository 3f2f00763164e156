// Pooling in two passes over a stretch of one output row. The first merges the input's rows into
// one, and fills its vectors however few the channels are; the second merges that row's pixels.
#include "cpu/pool/row_pooling.h"

#include <algorithm>
#include <limits>

#include "base/shape_rules.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/row_pooling.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// The input positions that a run of windows covers.
struct Reach {
  Reach(const WindowAxis& axis, int64_t first, int64_t count = 1)
      : origin(first * axis.stride - axis.before),
        span((count - 1) * axis.stride + axis.taps),
        begin(std::clamp<int64_t>(origin, 0, axis.input)),
        live(std::clamp<int64_t>(origin + span, 0, axis.input) - begin) {}

  // With the padding, and without.
  int64_t origin, span, begin, live;
};

template <bool kMax>
constexpr float kNeutral = kMax ? std::numeric_limits<float>::lowest() : 0;

// A maximum passes over NaN.
template <bool kMax>
HWY_INLINE Vector Merge(Vector merged, Vector x) {
  return kMax ? math::AtLeast(merged, x) : hn::Add(merged, x);
}

// Merges `rows` runs of `count` floats into `to`, which has room for a vector more.
template <bool kMax>
void MergeRows(const float* from, int64_t rows, int64_t pitch, int64_t count, bool fresh,
               float* to) {
  constexpr int kVectors = 4;
  const Floats d;
  const Vector neutral = hn::Set(d, kNeutral<kMax>);
  int64_t i = 0;
  for (; i + kVectors * kLanes <= count; i += kVectors * kLanes) {
    Vector merged[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      merged[v] = fresh ? neutral : hn::LoadU(d, to + i + v * kLanes);
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        merged[v] = Merge<kMax>(merged[v], hn::LoadU(d, from + row * pitch + i + v * kLanes));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) hn::StoreU(merged[v], d, to + i + v * kLanes);
  }
  for (; i < count; i += kLanes) {
    Vector merged = fresh ? neutral : hn::LoadU(d, to + i);
    for (int64_t row = 0; row < rows; ++row)
      merged = Merge<kMax>(merged, hn::LoadN(d, from + row * pitch + i, count - i));
    hn::StoreU(merged, d, to + i);
  }
}

// kTaps is 0 for any number.
template <bool kMax, int kTaps>
void MergePixels(const WindowAxis xs, int64_t channels, int64_t first, int64_t count, int64_t rows,
                 const float* from, float* to) {
  const Floats d;
  const int64_t taps = kTaps != 0 ? kTaps : xs.taps;
  const float* const end = to + count * channels;
  for (int64_t x = first; to != end; ++x, from += xs.stride * channels, to += channels) {
    const Vector share = hn::Set(d, kMax ? 1 : 1 / static_cast<float>(rows * Reach(xs, x).live));
    for (int64_t i = 0; i < channels; i += kLanes) {
      Vector merged = hn::LoadU(d, from + i);
      for (int64_t tap = 1; tap < taps; ++tap)
        merged = Merge<kMax>(merged, hn::LoadU(d, from + tap * channels + i));
      if constexpr (!kMax) merged = hn::Mul(merged, share);
      // Lanes past the last channel are overwritten by later pixels.
      if (end - (to + i) >= kLanes) {
        hn::StoreU(merged, d, to + i);
      } else {
        hn::StoreN(merged, d, to + i, end - (to + i));
      }
    }
  }
}

template <bool kMax>
void PoolStretchBy(const Pooling& pooling, int64_t row, int64_t first, int64_t count,
                   const float* input, float* room, float* output) {
  const auto& [zs, ys, xs] = pooling.window.axes;
  const int64_t channels = pooling.channels;
  const int64_t pitch = xs.input * channels;
  const int64_t image = row / ys.output / zs.output;
  const Reach depth(zs, row / ys.output % zs.output), height(ys, row % ys.output);
  const Reach width(xs, first, count);
  float* const inside = room + (width.begin - width.origin) * channels;
  for (int64_t z = depth.begin; z < depth.begin + depth.live; ++z) {
    const int64_t top = (image * zs.input + z) * ys.input + height.begin;
    MergeRows<kMax>(input + top * pitch + width.begin * channels, height.live, pitch,
                    width.live * channels, z == depth.begin, inside);
  }
  std::fill(room, inside, kNeutral<kMax>);
  std::fill(inside + width.live * channels, room + width.span * channels + kLanes, kNeutral<kMax>);
  const auto merge = xs.taps == 2   ? MergePixels<kMax, 2>
                     : xs.taps == 3 ? MergePixels<kMax, 3>
                                    : MergePixels<kMax, 0>;
  merge(xs, channels, first, count, depth.live * height.live, room,
        output + (row * xs.output + first) * channels);
}

void PoolStretch(const Pooling& pooling, int64_t row, int64_t first, int64_t count,
                 const float* input, float* room, float* output) {
  (pooling.kind == Pooling::Kind::kMax
       ? PoolStretchBy<true>
       : PoolStretchBy<false>)(pooling, row, first, count, input, room, output);
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(PoolStretch);

class Rows final : public Pooler {
 public:
  Rows(const ThreadPool& pool, const Pooling& pooling) : pooling_(pooling) {
    // The merged row should stay in the first-level cache, unless stretches would mostly overlap.
    constexpr int64_t kRoomFloats = 3072;
    constexpr int64_t kWidestVector = 16;
    const WindowAxis& xs = pooling.window.axes[2];
    const int64_t pixels = std::max(kRoomFloats / pooling.channels, 4 * xs.taps);
    stretch_ = std::min((pixels - xs.taps) / xs.stride + 1, xs.output);
    const int64_t span = (stretch_ - 1) * xs.stride + xs.taps;
    room_floats_ = RoundUp(span * pooling.channels, kWidestVector) + kWidestVector;
    // Loads, and not arithmetic, bound it.
    workers_ = WorthwhileThreads(
        pool, 4 * pooling.window.live_taps() *
                  static_cast<double>(pooling.window.output_pixels() * pooling.channels));
  }

  std::string implementation() const override { return "rows"; }
  size_t scratch_bytes() const override { return workers_ * room_floats_ * sizeof(float); }

  void Run(ThreadPool& pool, const void* input, void* output, void* scratch) const override {
    const int64_t width = pooling_.window.axes[2].output;
    const int64_t across = CeilDiv(width, stretch_);
    const int64_t rows = pooling_.window.output_pixels() / width;
    ShareWork(pool, workers_, rows * across, [&](int64_t item, int worker) {
      const int64_t first = item % across * stretch_;
      HWY_DYNAMIC_DISPATCH(PoolStretch)(
          pooling_, item / across, first, std::min(stretch_, width - first),
          static_cast<const float*>(input), static_cast<float*>(scratch) + worker * room_floats_,
          static_cast<float*>(output));
    });
  }

 private:
  const Pooling pooling_;
  int64_t stretch_, room_floats_;
  int workers_;
};

}  // namespace

std::unique_ptr<Pooler> RowPooler(const ThreadPool& pool, const Pooling& pooling) {
  const Window& window = pooling.window;
  // Every window must meet the image.
  const auto suits = [](const WindowAxis& axis) {
    return axis.dilation == 1 && std::max(axis.before, axis.after()) < axis.taps;
  };
  if (pooling.channels == 0 || window.input_pixels() == 0 || window.output_pixels() == 0 ||
      window.axes[2].taps > 2 * window.axes[2].input + 16 ||
      !std::ranges::all_of(window.axes, suits)) {
    return nullptr;
  }
  return std::make_unique<Rows>(pool, pooling);
}

}  // namespace rillet::cpu
#endif
