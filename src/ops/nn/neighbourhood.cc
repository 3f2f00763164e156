// Local response normalisation and greyscale dilation, with their gradients.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/nn/sliding.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

struct LocalResponse {
  explicit LocalResponse(PrepareContext& c)
      : radius(c.attr("depth_radius").AsInt()),
        bias(c.attr("bias").AsFloat()),
        alpha(c.attr("alpha").AsFloat()),
        beta(c.attr("beta").AsFloat()) {
    if (c.dtype(0) != DType::kFloat32) FailUnsupportedDType(c.dtype(0));
    Require(radius >= 0 && radius <= INT32_MAX, "depth_radius must be from 0 to ", INT32_MAX,
            ", but is ", radius);
    RequireRank(c.shape(0), 4, "the input");
    for (int input = 1; input < c.num_inputs(); ++input) {
      MergeShapes(c.shape(0), c.shape(input), "the shapes of the inputs");
    }
    c.SetShape(0, c.shape(0));
    channels = c.shape(0)[3];
  }

  int64_t First(int64_t channel) const { return std::max<int64_t>(channel - radius, 0); }
  int64_t End(int64_t channel) const { return std::min(channel + radius + 1, channels); }

  float Norm(const float* pixel, int64_t channel) const {
    float sum = 0;
    for (int64_t i = First(channel); i < End(channel); ++i) sum += pixel[i] * pixel[i];
    return bias + alpha * sum;
  }

  // The usual exponents need only square roots.
  float Factor(float norm) const {
    if (beta == 0.5F) return 1 / std::sqrt(norm);
    if (beta == 0.75F) return 1 / (std::sqrt(norm) * std::sqrt(std::sqrt(norm)));
    return std::pow(norm, -beta);
  }

  // Calls pixel(offset of its first channel).
  void ForEachPixel(RunContext& r, absl::FunctionRef<void(int64_t)> pixel) const {
    r.pool().ParallelFor(r.input(0).size() / channels, 30.0 * channels,
                         [&](int64_t begin, int64_t end) {
                           for (int64_t index = begin; index < end; ++index)
                             pixel(index * channels);
                         });
  }

  int64_t radius, channels;
  float bias, alpha, beta;
};

Kernel PrepareLrn(PrepareContext& c) {
  return [lrn = LocalResponse(c)](RunContext& r) {
    lrn.ForEachPixel(r, [&](int64_t first) {
      const float* x = r.in<float>(0) + first;
      float* y = r.out<float>(0) + first;
      for (int64_t i = 0; i < lrn.channels; ++i) y[i] = x[i] * lrn.Factor(lrn.Norm(x, i));
    });
  };
}

Kernel PrepareLrnGrad(PrepareContext& c) {
  return [lrn = LocalResponse(c)](RunContext& r) {
    lrn.ForEachPixel(r, [&](int64_t first) {
      const float* dy = r.in<float>(0) + first;
      const float* x = r.in<float>(1) + first;
      const float* y = r.in<float>(2) + first;
      float* dx = r.out<float>(0) + first;
      std::fill_n(dx, lrn.channels, 0.0F);
      for (int64_t i = 0; i < lrn.channels; ++i) {
        const float norm = lrn.Norm(x, i);
        const float through_norm = -2 * lrn.alpha * lrn.beta * y[i] / norm * dy[i];
        for (int64_t j = lrn.First(i); j < lrn.End(i); ++j) dx[j] += through_norm * x[j];
        dx[i] += lrn.Factor(norm) * dy[i];
      }
    });
  };
}

struct Dilation {
  explicit Dilation(const PrepareContext& c) {
    const Sliding sliding(c, 2);
    const Shape input = sliding.Image(c.shape(0), "the input");
    const Shape& filter = c.shape(1);
    RequireRank(filter, 3, "the filter");
    channels = MergeDims(input[3], filter[2], "the channels of the input and the filter");
    output = sliding.Output(input, filter.Slice(0, 2), channels);
    if (input.known() && filter.known()) window = sliding.Window(input, filter.Slice(0, 2));
  }

  Shape output;
  int64_t channels;
  cpu::Window window;
};

template <class T>
void Dilate(const Dilation& d, RunContext& r) {
  const double cost = d.window.live_taps() * d.channels;
  r.pool().ParallelFor(d.window.output_pixels(), cost, [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      T* y = r.out<T>(0) + pixel * d.channels;
      std::fill_n(y, d.channels, std::numeric_limits<T>::lowest());
      d.window.ForEachTap(pixel, [&](int64_t source, int64_t tap) {
        const T* x = r.in<T>(0) + source * d.channels;
        const T* filter = r.in<T>(1) + tap * d.channels;
        for (int64_t i = 0; i < d.channels; ++i) y[i] = std::max<T>(y[i], x[i] + filter[i]);
      });
    }
  });
}

Kernel PrepareDilation(PrepareContext& c) {
  const Dilation dilation(c);
  c.SetShape(0, dilation.output);
  const auto dilate = Dispatch<RealTypes>(c.dtype(0), []<class T>() { return &Dilate<T>; });
  return [=](RunContext& r) { dilate(dilation, r); };
}

// Each gradient goes to the first of the largest sums, in input 0 or 1 as `operand` says.
template <class T>
void RouteGradient(const Dilation& d, int operand, RunContext& r) {
  ZeroElements(r.output(0), 0, r.output(0).size());
  for (int64_t i = 0; i < r.input(2).size(); ++i) {
    T best = std::numeric_limits<T>::lowest();
    int64_t winner = -1;
    d.window.ForEachTap(i / d.channels, [&](int64_t source, int64_t tap) {
      const int64_t at[] = {source * d.channels + i % d.channels,
                            tap * d.channels + i % d.channels};
      const T sum = r.in<T>(0)[at[0]] + r.in<T>(1)[at[1]];
      if (winner < 0 || sum > best) winner = at[operand];
      best = std::max(best, sum);
    });
    if (winner >= 0) r.out<T>(0)[winner] += r.in<T>(2)[i];
  }
}

template <int kOperand>
Kernel PrepareDilationGrad(PrepareContext& c) {
  const Dilation dilation(c);
  MergeShapes(c.shape(2), dilation.output, "the shapes of out_backprop and the dilation's output");
  c.SetShape(0, c.shape(kOperand));
  const auto route = Dispatch<FloatTypes>(c.dtype(0), []<class T>() { return &RouteGradient<T>; });
  return [=](RunContext& r) { route(dilation, kOperand, r); };
}

constexpr const char* kLrnAttrs =
    "depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; T: type = "
    "float32";
constexpr const char* kDilationAttrs =
    "T: type; strides: list(int); rates: list(int); padding: string";

const OpRegistration kOps = {
    {"LRN", "input: T -> output: T", kLrnAttrs, PrepareLrn, kPartialShapes | kWidensHalf},
    {"LRNGrad", "input_grads: T, input_image: T, output_image: T -> output: T", kLrnAttrs,
     PrepareLrnGrad, kWidensHalf},
    {"Dilation2D", "input: T, filter: T -> output: T", kDilationAttrs, PrepareDilation,
     kPartialShapes | kWidensHalf},
    {"Dilation2DBackpropInput", "input: T, filter: T, out_backprop: T -> in_backprop: T",
     kDilationAttrs, PrepareDilationGrad<0>, kWidensHalf},
    {"Dilation2DBackpropFilter", "input: T, filter: T, out_backprop: T -> filter_backprop: T",
     kDilationAttrs, PrepareDilationGrad<1>, kWidensHalf},
};

}  // namespace
}  // namespace rillet
