// 3x3 convolutions with stride 1 by Winograd's minimal filtering. A tile of n x n outputs takes
// (n + 2)^2 multiplications for each pair of channels, in place of 9 n^2.
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <vector>

#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/conv/patches.h"
#include "cpu/conv/winograd_weights.h"
#include "cpu/gemm/gemm.h"
#include "cpu/share_work.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/winograd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/elementwise/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rillet::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using V = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE V AddTimes(V sum, float factor, V x) {
  return hn::MulAdd(hn::Set(Floats(), factor), x, sum);
}

template <int kTile>
HWY_INLINE void Spread(V (&x)[kTile + 2]) {
  if constexpr (kTile == 2) {
    const V second = x[1];
    x[0] = hn::Sub(x[0], x[2]);
    x[1] = hn::Add(second, x[2]);
    x[2] = hn::Sub(x[2], second);
    x[3] = hn::Sub(x[3], second);
  } else {
    constexpr float kNear2 = kNear * kNear;
    constexpr float kFar2 = kFar * kFar;
    const V near_even = AddTimes(x[4], -kFar2, x[2]);
    const V near_odd = AddTimes(x[3], -kFar2, x[1]);
    const V far_even = AddTimes(x[4], -kNear2, x[2]);
    const V far_odd = AddTimes(x[3], -kNear2, x[1]);
    x[0] = AddTimes(AddTimes(x[4], -kNear2 - kFar2, x[2]), kNear2 * kFar2, x[0]);
    x[5] = AddTimes(AddTimes(x[5], -kNear2 - kFar2, x[3]), kNear2 * kFar2, x[1]);
    x[1] = AddTimes(near_even, kNear, near_odd);
    x[2] = AddTimes(near_even, -kNear, near_odd);
    x[3] = AddTimes(far_even, kFar, far_odd);
    x[4] = AddTimes(far_even, -kFar, far_odd);
  }
}

// Leaves the outputs in the first kTile places.
template <int kTile>
HWY_INLINE void Collect(V (&x)[kTile + 2]) {
  const V near_sum = hn::Add(x[1], x[2]);
  const V near_difference = hn::Sub(x[1], x[2]);
  if constexpr (kTile == 2) {
    x[0] = hn::Add(x[0], near_sum);
    x[1] = hn::Add(near_difference, x[3]);
  } else {
    const V far_sum = hn::Add(x[3], x[4]);
    const V far_difference = hn::Sub(x[3], x[4]);
    x[0] = hn::Add(x[0], hn::Add(near_sum, far_sum));
    x[1] = AddTimes(hn::Mul(hn::Set(Floats(), kNear), near_difference), kFar, far_difference);
    x[2] = AddTimes(hn::Mul(hn::Set(Floats(), kNear * kNear), near_sum), kFar * kFar, far_sum);
    x[3] = AddTimes(AddTimes(x[5], kNear * kNear * kNear, near_difference), kFar * kFar * kFar,
                    far_difference);
  }
}

// Applies `transform` down the columns and then along the rows, one vector of channels at a time.
// The last vector overlaps the one before it, so there must be at least one vector's worth.
template <int kIn, int kOut, class Load, class Transform, class Store>
HWY_INLINE void TransformTile(int64_t channels, Load load, Transform transform, Store store) {
  for (int64_t next = 0; next < channels; next += kLanes) {
    const int64_t channel = std::min(next, channels - kLanes);
    V half[kOut][kIn];
#pragma GCC unroll 6
    for (int x = 0; x < kIn; ++x) {
      V column[kIn];
#pragma GCC unroll 6
      for (int y = 0; y < kIn; ++y) column[y] = load(y * kIn + x, channel);
      transform(column);
#pragma GCC unroll 6
      for (int y = 0; y < kOut; ++y) half[y][x] = column[y];
    }
#pragma GCC unroll 6
    for (int y = 0; y < kOut; ++y) {
      transform(half[y]);
#pragma GCC unroll 6
      for (int x = 0; x < kOut; ++x) store(half[y][x], y * kOut + x, channel);
    }
  }
}

// Returns whether all the pixels are finite. Each of them reaches one of the corner points.
template <int kTile>
bool SpreadPixels(const float* const* pixels, int64_t channels, float* points, int64_t stride) {
  constexpr int kSide = kTile + 2;
  const Floats d;
  V nan_if_not_finite = hn::Zero(d);
  TransformTile<kSide, kSide>(
      channels,
      [&](int pixel, int64_t channel) HWY_ATTR { return hn::LoadU(d, pixels[pixel] + channel); },
      Spread<kTile>,
      [&](V value, int point, int64_t channel) HWY_ATTR {
        hn::StoreU(value, d, points + point * stride + channel);
        if (point / kSide % (kSide - 1) == 0 && point % kSide % (kSide - 1) == 0)
          nan_if_not_finite = AddTimes(nan_if_not_finite, 0, value);
      });
  return hn::AllFalse(d, hn::IsNaN(nan_if_not_finite));
}

// Pixels outside the image have a negative offset.
template <int kTile>
void CollectPixels(const float* points, int64_t stride, int64_t channels, const int64_t* offsets,
                   const Epilogue& epilogue, const Contraction::Operands& operands) {
  const Floats d;
  const V low = hn::Set(d, epilogue.bounds().low);
  const V high = hn::Set(d, epilogue.bounds().high);
  const float* bias = epilogue.bias ? operands.bias : nullptr;
  const float* residual = epilogue.residual ? operands.residual : nullptr;
  auto* output = static_cast<float*>(operands.output);
  TransformTile<kTile + 2, kTile>(
      channels,
      [&](int point, int64_t channel)
          HWY_ATTR { return hn::LoadU(d, points + point * stride + channel); },
      Collect<kTile>,
      [&](V value, int pixel, int64_t channel) HWY_ATTR {
        if (offsets[pixel] < 0) return;
        if (bias != nullptr) value = hn::Add(value, hn::LoadU(d, bias + channel));
        if (residual != nullptr)
          value = hn::Add(value, hn::LoadU(d, residual + offsets[pixel] + channel));
        hn::StoreU(math::AtMost(math::AtLeast(value, low), high), d,
                   output + offsets[pixel] + channel);
      });
  for (int pixel = 0; !epilogue.bounds().suffice && pixel < kTile * kTile; ++pixel) {
    if (offsets[pixel] >= 0) epilogue.Activate(output + offsets[pixel], channels);
  }
}

bool SpreadTile(int tile, const float* const* pixels, int64_t channels, float* points,
                int64_t stride) {
  return (tile == 2 ? SpreadPixels<2> : SpreadPixels<4>)(pixels, channels, points, stride);
}

void CollectTile(int tile, const float* points, int64_t stride, int64_t channels,
                 const int64_t* offsets, const Epilogue& epilogue,
                 const Contraction::Operands& operands) {
  (tile == 2 ? CollectPixels<2> : CollectPixels<4>)(points, stride, channels, offsets, epilogue,
                                                    operands);
}

}  // namespace
}  // namespace rillet::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rillet::cpu {
namespace {

HWY_EXPORT(SpreadTile);
HWY_EXPORT(CollectTile);

class Winograd final : public Contraction {
 public:
  Winograd(const ThreadPool& pool, const Convolution& c, int tile)
      : Contraction(WinogradPacking({c.in_channels, c.out_channels}, tile)),
        c_(c),
        tile_(tile),
        points_((tile + 2) * (tile + 2)),
        across_(CeilDiv(c.window.axes[2].output, tile)),
        down_(CeilDiv(c.window.axes[1].output, tile)),
        tiles_(c.window.batch * down_ * across_),
        gemm_(c.in_channels, c.out_channels),
        zeros_(c.in_channels),
        workers_(WorthwhileThreads(pool, static_cast<double>(tiles_ * points_) *
                                             static_cast<double>(gemm_.packed_floats()))) {
    // A block's points should stay in cache, but the weights are read once for each block.
    constexpr int64_t kBlockBytes = 256 << 10;
    constexpr int64_t kResidentWeightBytes = 700 << 10;
    const bool resident = points_ * gemm_.packed_floats() * 4 <= kResidentWeightBytes;
    const int64_t fitting = kBlockBytes / (4 * points_ * (c.in_channels + c.out_channels));
    const int64_t blocks =
        CeilDiv(tiles_, std::max(fitting, (resident ? 2 : 10) * Gemm::kTileRows));
    block_tiles_ = std::min(tiles_, RoundUp(CeilDiv(tiles_, blocks), Gemm::kTileRows));
    block_workers_ = blocks >= 4 * workers_ ? workers_ : 1;
    // The extra line keeps the points of one tile out of each other's cache sets.
    in_stride_ = (CeilDiv(block_tiles_ * c.in_channels, 16) | 1) * 16;
    out_stride_ = (CeilDiv(block_tiles_ * c.out_channels, 16) | 1) * 16;
  }

  std::string implementation() const override { return tile_ == 2 ? "winograd2" : "winograd4"; }
  size_t scratch_bytes() const override { return block_workers_ * block_floats() * sizeof(float); }

  // Threads take whole blocks if there are enough, and else share each stage of every block.
  void Run(ThreadPool& pool, const Operands& operands, void* scratch) const override {
    const int stage_workers = workers_ / block_workers_;
    std::atomic<bool> finite = true;
    ShareWork(pool, block_workers_, CeilDiv(tiles_, block_tiles_), [&](int64_t block, int worker) {
      const int64_t first = block * block_tiles_;
      const int64_t count = std::min(block_tiles_, tiles_ - first);
      float* spread = static_cast<float*>(scratch) + worker * block_floats();
      float* sums = spread + points_ * in_stride_;
      ShareWork(pool, stage_workers, count, [&](int64_t i, int) {
        if (!Spread(first + i, operands, spread + i * c_.in_channels)) finite = false;
      });
      ShareWork(pool, stage_workers, points_, [&](int64_t point, int) {
        gemm_.Multiply(
            {.a = spread + point * in_stride_,
             .a_row = c_.in_channels,
             .packed = static_cast<const float*>(operands.weights) + point * PointFloats(gemm_),
             .c = sums + point * out_stride_,
             .c_row = c_.out_channels,
             .rows = count,
             .end_panel = gemm_.panels(),
             .cold = true});
      });
      ShareWork(pool, stage_workers, count,
                [&](int64_t i, int) { Collect(first + i, sums + i * c_.out_channels, operands); });
    });
    if (!finite) RunDirectly(pool, operands);
  }

 private:
  int64_t block_floats() const { return points_ * (in_stride_ + out_stride_); }

  // An infinity or NaN would spoil its whole tile, and not just the windows that hold it.
  void RunDirectly(ThreadPool& pool, Operands operands) const {
    const std::unique_ptr<Contraction> direct = PackedConvolution(pool, c_);
    const auto packed = hwy::AllocateAligned<std::byte>(direct->packed_bytes());
    const auto scratch = hwy::AllocateAligned<std::byte>(direct->scratch_bytes() + 1);
    if (!packed || !scratch) throw std::bad_alloc();
    std::vector<float> taps(9 * c_.in_channels * c_.out_channels);
    packing()->Unpack(static_cast<const float*>(operands.weights), taps.data());
    direct->Pack(pool, taps.data(), packed.get(), scratch.get());
    operands.weights = packed.get();
    direct->Run(pool, operands, scratch.get());
  }

  // Calls visit(place, pixel) for a square of the input or the output; the pixel is -1 outside it.
  template <class Visit>
  void ForEachPixel(int64_t index, bool of_input, Visit visit) const {
    const WindowAxis& ys = c_.window.axes[1];
    const WindowAxis& xs = c_.window.axes[2];
    const int side = of_input ? tile_ + 2 : tile_;
    const int64_t height = of_input ? ys.input : ys.output;
    const int64_t width = of_input ? xs.input : xs.output;
    const int64_t image = index / (down_ * across_);
    const int64_t top = index / across_ % down_ * tile_ - (of_input ? ys.before : 0);
    const int64_t left = index % across_ * tile_ - (of_input ? xs.before : 0);
    int place = 0;
    for (int64_t y = top; y < top + side; ++y) {
      for (int64_t x = left; x < left + side; ++x) {
        visit(place++,
              y >= 0 && y < height && x >= 0 && x < width ? (image * height + y) * width + x : -1);
      }
    }
  }

  bool Spread(int64_t index, const Operands& operands, float* points) const {
    const float* pixels[kMaxPoints];
    ForEachPixel(index, /*of_input=*/true, [&](int place, int64_t pixel) {
      pixels[place] = pixel < 0
                          ? zeros_.data()
                          : static_cast<const float*>(operands.input) + pixel * c_.in_channels;
    });
    return HWY_DYNAMIC_DISPATCH(SpreadTile)(tile_, pixels, c_.in_channels, points, in_stride_);
  }

  void Collect(int64_t index, const float* points, const Operands& operands) const {
    int64_t offsets[kMaxPoints];
    ForEachPixel(index, /*of_input=*/false,
                 [&](int place, int64_t pixel) { offsets[place] = pixel * c_.out_channels; });
    HWY_DYNAMIC_DISPATCH(CollectTile)(tile_, points, out_stride_, c_.out_channels, offsets,
                                      c_.epilogue, operands);
  }

  const Convolution c_;
  const int tile_;
  const int points_;
  const int64_t across_, down_, tiles_;
  const Gemm gemm_;
  const std::vector<float> zeros_;
  const int workers_;
  int block_workers_ = 1;
  int64_t block_tiles_ = 0;
  // Between the matrices of two points.
  int64_t in_stride_ = 0, out_stride_ = 0;
};

}  // namespace

std::unique_ptr<Contraction> WinogradConvolution(const ThreadPool& pool, const Convolution& c,
                                                 int tile) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (!IsPlanarInference(c) || c.groups != 1 || !fits(c.window.axes[1]) ||
      !fits(c.window.axes[2]) || std::min(c.in_channels, c.out_channels) < VectorLanes() ||
      !Patches::Suit(c.window)) {
    return nullptr;
  }
  return std::make_unique<Winograd>(pool, c, tile);
}

}  // namespace rillet::cpu
#endif
