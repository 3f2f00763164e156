#include "cpu/conv/convolution.h"

#include <algorithm>

#include "base/dispatch.h"
#include "base/shape_rules.h"
#include "cpu/accelerated.h"
#include "cpu/conv/special_convolutions.h"
#include "cpu/gemm/gemm.h"

namespace rillet::cpu {
namespace {

// Direct loops, for whatever oneDNN has no fast kernel for.
template <class T>
class PlainConvolution final : public Contraction {
 public:
  explicit PlainConvolution(const Convolution& convolution)
      : window_(convolution.window),
        in_(convolution.in_channels),
        out_(convolution.out_channels),
        group_in_(in_ / convolution.groups),
        group_out_(out_ / convolution.groups),
        result_(convolution.result),
        epilogue_(convolution.epilogue) {}

  std::string implementation() const override { return "plain"; }

  void Run(ThreadPool& pool, const Operands& operands, void*) const override {
    const auto* first = static_cast<const T*>(operands.input);
    const auto* second = static_cast<const T*>(operands.weights);
    auto* result = static_cast<T*>(operands.output);
    switch (result_) {
      case Convolution::Result::kOutput:
        Output(pool, first, second, result);
        if constexpr (std::is_same_v<T, float>) {
          epilogue_.Apply(pool, result, window_.output_pixels(), out_, operands.bias,
                          operands.residual);
        }
        return;
      case Convolution::Result::kInputGradient:
        return InputGradient(pool, first, second, result);
      case Convolution::Result::kFilterGradient:
        return FilterGradient(first, second, result);
    }
  }

 private:
  // Calls row(input, filter, output) with the offsets of each input number under the window, and
  // of the `group_out_` weights and outputs that go with it.
  template <class Row>
  void ForEachRow(int64_t begin, int64_t end, Row row) const {
    if (in_ == 0 || out_ == 0) return;
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      window_.ForEachTap(pixel, [&](int64_t source, int64_t tap) {
        int64_t input = source * in_;
        for (int64_t first = 0; first < out_; first += group_out_) {
          for (int64_t channel = 0; channel < group_in_; ++channel) {
            row(input++, (tap * group_in_ + channel) * out_ + first, pixel * out_ + first);
          }
        }
      });
    }
  }

  double PixelCost() const { return window_.live_taps() * static_cast<double>(group_in_ * out_); }

  void AddScaled(T factor, const T* from, T* to) const {
    for (int64_t i = 0; i < group_out_; ++i) to[i] += factor * from[i];
  }

  void Output(ThreadPool& pool, const T* input, const T* filter, T* output) const {
    pool.ParallelFor(window_.output_pixels(), PixelCost(), [&](int64_t begin, int64_t end) {
      std::fill(output + begin * out_, output + end * out_, T());
      ForEachRow(begin, end, [&](int64_t x, int64_t w, int64_t y) {
        AddScaled(input[x], filter + w, output + y);
      });
    });
  }

  void InputGradient(ThreadPool& pool, const T* gradient, const T* filter, T* input) const {
    std::fill_n(input, window_.input_pixels() * in_, T());
    // Windows overlap within an image, so threads take whole images.
    const int64_t pixels = window_.output_pixels() / std::max<int64_t>(window_.batch, 1);
    pool.ParallelFor(window_.batch, PixelCost() * pixels, [&](int64_t begin, int64_t end) {
      ForEachRow(begin * pixels, end * pixels, [&](int64_t x, int64_t w, int64_t y) {
        T sum = 0;
        for (int64_t i = 0; i < group_out_; ++i) sum += filter[w + i] * gradient[y + i];
        input[x] += sum;
      });
    });
  }

  void FilterGradient(const T* input, const T* gradient, T* filter) const {
    std::fill_n(filter, window_.taps() * group_in_ * out_, T());
    ForEachRow(0, window_.output_pixels(), [&](int64_t x, int64_t w, int64_t y) {
      AddScaled(input[x], gradient + y, filter + w);
    });
  }

  Window window_;
  int64_t in_, out_, group_in_, group_out_;
  Convolution::Result result_;
  Epilogue epilogue_;
};

// Such as the layers of a squeeze-and-excite block, for which a call of oneDNN is most of the cost.
bool IsSmallProduct(const Convolution& c) {
  return c.result == Convolution::Result::kOutput && c.groups == 1 &&
         c.window.output_pixels() <= 8 && IsPointwise(c.window);
}

// The tile that should be quickest if the convolution is 3x3, or 0. Winograd's weights are larger,
// so it has to gain clearly. The rates are nanoseconds on two cores, fitted to bench/kernels.
int WinogradTile(const Convolution& c) {
  constexpr double kMultiplication = 1 / 90.0;
  constexpr double kTransformedNumber = 0.27;
  constexpr double kWeight = 0.37;
  constexpr double kLeastGain = 0.25;
  const auto pairs = static_cast<double>(c.in_channels) * static_cast<double>(c.out_channels);
  const auto channels = static_cast<double>(c.in_channels + c.out_channels);
  double least = (1 - kLeastGain) * 9 * pairs *
                 std::max(static_cast<double>(c.window.output_pixels()) * kMultiplication, kWeight);
  int best = 0;
  for (const int tile : {2, 4}) {
    const auto tiles = static_cast<double>(c.window.batch * CeilDiv(c.window.axes[1].output, tile) *
                                           CeilDiv(c.window.axes[2].output, tile));
    const double time = (tile + 2) * (tile + 2) *
                        (pairs * std::max(tiles * kMultiplication, kWeight) +
                         tiles * channels * kTransformedNumber);
    if (time >= least) continue;
    least = time;
    best = tile;
  }
  return best;
}

// oneDNN skips the taps that meet padding at the sides, and our packed kernel does not. With
// AVX-512 that decides, unless the weights are large enough for fetching them to matter.
bool IsOftenInPadding(const Convolution& c) {
  const WindowAxis& xs = c.window.axes[2];
  return VectorLanes() >= 16 && c.in_channels >= 16 && xs.stride == 1 && xs.before >= 2 &&
         xs.output <= 20 * xs.before && c.window.taps() * c.in_channels * c.out_channels < 200'000;
}

// With 16 registers, tiles of one or two vectors load too much for what they compute. First layers
// still gain, but for those whose four vectors make two such tiles of strided windows.
bool IsThinForFewRegisters(const Convolution& c) {
  if (VectorLanes() != 8) return false;
  if (c.in_channels >= 8) return c.out_channels <= 16;
  return c.window.axes[2].stride > 1 && CeilDiv(c.out_channels, 8) == 4;
}

// The most terms with which setting up other kernels' tiles is much of their time. Near
// this, oneDNN's calls are as quick, but it takes far longer to prepare.
constexpr int64_t kShortSum = 96;

// Ours for the kinds of layer where bench/kernels shows it mostly ahead, and else oneDNN's.
std::unique_ptr<Contraction> FloatConvolution(const ThreadPool& pool, const Convolution& c) {
  if (auto depthwise = DepthwiseConvolution(pool, c)) return depthwise;
  if (auto multiplied = MultipliedDepthwise(pool, c)) {
    auto fast = VectorLanes() >= 16 && c.window.taps() > 25 ? OneDnnConvolution(pool, c) : nullptr;
    return std::move(fast ? fast : multiplied);
  }
  if (c.in_channels <= 4 * c.groups) {
    if (auto grouped = GroupedConvolution(pool, c)) return grouped;
  }
  // Without strides, oneDNN runs it as a forward convolution.
  if (c.window.axes[1].stride > 1 || c.window.axes[2].stride > 1) {
    if (auto transposed = TransposedConvolution(pool, c)) return transposed;
  }
  if (const int tile = WinogradTile(c)) {
    if (auto winograd = WinogradConvolution(pool, c, tile)) return winograd;
  }
  if (auto narrow = DotProductConvolution(pool, c)) return narrow;
  if (auto fast = IsThinForFewRegisters(c) ? OneDnnConvolution(pool, c) : nullptr) return fast;
  if (c.window.taps() * c.in_channels <= kShortSum) {
    if (auto slim = SmallDepthConvolution(pool, c)) return slim;
  }
  if (auto fast = IsOftenInPadding(c) ? OneDnnConvolution(pool, c) : nullptr) return fast;
  // With one vector of output channels, a tile's sums are too few to keep a core busy.
  if (c.window.taps() == 1 || c.out_channels > VectorLanes()) {
    if (auto packed = PackedConvolution(pool, c)) return packed;
  }
  return OneDnnConvolution(pool, c);
}

}  // namespace

std::unique_ptr<Contraction> MakeConvolution(const ThreadPool& pool, DType dtype,
                                             const Convolution& convolution) {
  if (dtype == DType::kFloat32) {
    if (IsSmallProduct(convolution)) {
      MatMul product = MatMul::Dense(convolution.window.output_pixels(), convolution.out_channels,
                                     convolution.in_channels);
      product.epilogue = convolution.epilogue;
      product.reuses_b = true;
      return MakeMatMul(pool, dtype, product);
    }
    if (auto fast = FloatConvolution(pool, convolution)) return fast;
  }
  return Dispatch<FloatTypes::With<int32_t>>(dtype, [&]<class T>() -> std::unique_ptr<Contraction> {
    return std::make_unique<PlainConvolution<T>>(convolution);
  });
}

}  // namespace rillet::cpu
