#include "cpu/conv/winograd_weights.h"

#include <algorithm>
#include <array>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd_weights.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Packs one input channel: along the filter's rows first, and then down its columns. `factors`
// has three numbers for each of the `side` points of an axis.
void MixTaps(const Panels& panels, int64_t row, int side, const float* factors,
             const float* weights, const float* scale, float* packed) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto mix = [&](int point, const auto* three) HWY_ATTR {
    const float* f = factors + 3 * point;
    return hn::MulAdd(hn::Set(d, f[0]), three[0],
                      hn::MulAdd(hn::Set(d, f[1]), three[1], hn::Mul(hn::Set(d, f[2]), three[2])));
  };
  const int64_t columns = panels.columns();
  const int64_t point_floats = PointFloats(panels);
  for (int64_t column = 0; column < columns; column += lanes) {
    const size_t live = std::min(lanes, columns - column);
    const auto times = scale != nullptr ? hn::LoadN(d, scale + column, live) : hn::Set(d, 1);
    hn::Vec<decltype(d)> taps[9];
    for (int tap = 0; tap < 9; ++tap) {
      const float* from = weights + (tap * panels.depth() + row) * columns + column;
      taps[tap] = hn::Mul(hn::LoadN(d, from, live), times);
    }
    float* to = packed + panels.Position(row, column);
    for (int x = 0; x < side; ++x) {
      const hn::Vec<decltype(d)> rows[] = {mix(x, taps), mix(x, taps + 3), mix(x, taps + 6)};
      for (int y = 0; y < side; ++y) hn::Store(mix(y, rows), d, to + (y * side + x) * point_floats);
    }
  }
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(MixTaps);

// What each of three taps contributes to one point, along one axis.
std::array<double, 3> TapFactors(int tile, int point) {
  if (point == tile + 1) return {0, 0, 1};
  if (tile == 2)
    return point == 0 ? std::array<double, 3>{1, 0, 0}
                      : std::array{0.5, point == 1 ? 0.5 : -0.5, 0.5};
  constexpr double kPoints[] = {0, kNear, -kNear, kFar, -kFar};
  const double x = kPoints[point];
  double scale = 1;
  for (const double other : kPoints) scale /= other == x ? 1 : x - other;
  return {scale, scale * x, scale * x * x};
}

class PointPacking final : public Packing {
 public:
  PointPacking(const Panels& panels, int tile) : panels_(panels), tile_(tile), side_(tile + 2) {}

  size_t bytes() const override { return PointFloats(panels_) * side_ * side_ * sizeof(float); }
  std::string layout() const override {
    return "winograd" + std::to_string(tile_) + panels_.layout();
  }
  bool lossless() const override { return false; }

  void Pack(ThreadPool& pool, const float* weights, const float* scale,
            float* packed) const override {
    std::vector<float> factors;
    for (int point = 0; point < side_; ++point) {
      for (const double factor : TapFactors(tile_, point))
        factors.push_back(static_cast<float>(factor));
    }
    const double cycles = 2.0 * side_ * side_ * static_cast<double>(panels_.columns());
    pool.ParallelFor(panels_.depth(), cycles, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        HWY_DYNAMIC_DISPATCH(MixTaps)(panels_, row, side_, factors.data(), weights, scale, packed);
    });
  }

  void Unpack(const float* packed, float* weights) const override {
    // Each tap along one axis, as a sum over the points.
    double from_points[3][6] = {};
    from_points[0][0] = 1 / TapFactors(tile_, 0)[0];
    from_points[1][1] = 0.5 / TapFactors(tile_, 1)[1];
    from_points[1][2] = 0.5 / TapFactors(tile_, 2)[1];
    from_points[2][side_ - 1] = 1;
    const int64_t columns = panels_.columns();
    const int64_t pairs = panels_.depth() * columns;
    std::fill_n(weights, 9 * pairs, 0.0F);
    for (int tap = 0; tap < 9; ++tap) {
      for (int point = 0; point < side_ * side_; ++point) {
        const auto factor = static_cast<float>(from_points[tap / 3][point / side_] *
                                               from_points[tap % 3][point % side_]);
        const float* matrix = packed + point * PointFloats(panels_);
        for (int64_t pair = 0; factor != 0 && pair < pairs; ++pair) {
          weights[tap * pairs + pair] +=
              factor * matrix[panels_.Position(pair / columns, pair % columns)];
        }
      }
    }
  }

 private:
  const Panels panels_;
  const int tile_;
  const int side_;
};

}  // namespace

std::shared_ptr<const Packing> WinogradPacking(const Panels& panels, int tile) {
  return std::make_shared<PointPacking>(panels, tile);
}

}  // namespace rillet::cpu
#endif
