// Ops that round floats to the values that a quantised model could hold, and their gradients.
#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/norm/batch_norm.h"
#include "graph/graph.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

using cpu::ChannelView;

// Where an op finds its range.
enum class Range { kAttributes, kScalars, kPerChannel };

// The levels of FakeQuant*, moved so that zero is one of them. The order of the arithmetic decides
// which way ties fall.
class Levels {
 public:
  // With `divides`, a value is divided by the step, and not multiplied by its inverse.
  Levels(float min, float max, float first, float last, bool divides)
      : collapsed_(min == 0 && max == 0),
        divides_(divides),
        step_((max - min) / (last - first)),
        per_step_((last - first) / (max - min)) {
    const float zero = std::round(std::clamp(first - min / step_, first, last));
    low_ = collapsed_ ? -INFINITY : (first - zero) * step_;
    high_ = collapsed_ ? INFINITY : (last - zero) * step_;
    zero_level_ = std::floor(-low_ * per_step_ + 0.5F);
  }

  float Round(float x) const {
    const float shifted = std::max(std::min(x, high_), low_) - low_;
    const float level = divides_ ? shifted / step_ : shifted * per_step_;
    return collapsed_ ? 0 : std::floor(level - zero_level_ + 0.5F) * step_;
  }
  bool Passes(float x) const { return collapsed_ || (x >= low_ && x <= high_); }
  bool Below(float x) const { return x < low_; }
  bool Above(float x) const { return x > high_; }

 private:
  bool collapsed_, divides_;
  float step_, per_step_, low_, high_, zero_level_;
};

// Checks a FakeQuant* node, whose input `x` is followed by its range unless that is in attributes.
class FakeQuant {
 public:
  FakeQuant(PrepareContext& c, int x, Range range) : x_(x), range_(range) {
    const int64_t bits = c.attr("num_bits").AsInt();
    Require(bits >= 2 && bits <= 16, "num_bits must be from 2 to 16, but is ", bits);
    first_ = c.attr("narrow_range").AsBool() ? 1 : 0;
    last_ = static_cast<float>((1 << bits) - 1);
    const Shape shape = MergeShapes(c.shape(0), c.shape(x), "the shapes of gradients and inputs");
    c.SetShape(0, shape);
    Shape limits;
    if (range == Range::kPerChannel) {
      RequireMinRank(shape, 1, "inputs");
      limits = {channels_ = shape.back()};
    }
    if (range == Range::kAttributes) {
      min_ = c.attr("min").AsFloat();
      max_ = c.attr("max").AsFloat();
      Require(min_ < max_, "min must be less than max, but they are ", min_, " and ", max_);
    }
    for (int input = x + 1; input < c.num_inputs(); ++input) {
      Require(Compatible(c.shape(input), limits), "min and max must have shape ", limits,
              ", but one has shape ", c.shape(input));
    }
    for (int output = 1; output < c.num_outputs(); ++output) c.SetShape(output, limits);
    if (!c.shapes_only()) c.ReserveScratch(channels_ * sizeof(Levels));
  }

  int64_t channels() const { return channels_; }

  // One for each channel, in the scratch memory.
  const Levels* MakeLevels(RunContext& r) const {
    auto* levels = r.scratch<Levels>();
    const bool fixed = range_ == Range::kAttributes;
    for (int64_t i = 0; i < channels_; ++i) {
      std::construct_at(levels + i, fixed ? min_ : r.in<float>(x_ + 1)[i],
                        fixed ? max_ : r.in<float>(x_ + 2)[i], first_, last_,
                        range_ == Range::kScalars);
    }
    return levels;
  }

 private:
  int x_;
  Range range_;
  int64_t channels_ = 1;
  float first_, last_, min_ = 0, max_ = 0;
};

Kernel FakeQuantKernel(const FakeQuant& op) {
  return [op](RunContext& r) {
    const Levels* levels = op.MakeLevels(r);
    const int64_t channels = op.channels();
    const auto* x = r.in<float>(0);
    auto* y = r.out<float>(0);
    r.pool().ParallelFor(r.input(0).size() / channels, 8.0 * channels,
                         [&](int64_t begin, int64_t end) {
                           for (int64_t i = begin * channels; i < end * channels;) {
                             for (int64_t channel = 0; channel < channels; ++channel, ++i)
                               y[i] = levels[channel].Round(x[i]);
                           }
                         });
  };
}

Kernel FakeQuantGradientKernel(const FakeQuant& op) {
  return [op](RunContext& r) {
    const Levels* levels = op.MakeLevels(r);
    for (int output = 1; output < r.num_outputs(); ++output) {
      ZeroElements(r.output(output), 0, op.channels());
    }
    for (int64_t i = 0; i < r.input(0).size(); ++i) {
      const int64_t channel = i % op.channels();
      const float gradient = r.in<float>(0)[i], x = r.in<float>(1)[i];
      r.out<float>(0)[i] = gradient * (levels[channel].Passes(x) ? 1.0F : 0.0F);
      if (r.num_outputs() == 1) continue;
      if (levels[channel].Below(x)) r.out<float>(1)[channel] += gradient;
      if (levels[channel].Above(x)) r.out<float>(2)[channel] += gradient;
    }
  };
}

template <Range kRange>
Kernel PrepareFakeQuant(PrepareContext& c) {
  return FakeQuantKernel(FakeQuant(c, 0, kRange));
}

template <Range kRange>
Kernel PrepareFakeQuantGradient(PrepareContext& c) {
  return FakeQuantGradientKernel(FakeQuant(c, 1, kRange));
}

// An `axis` of -1 makes the whole tensor one channel. The range, if it is `given`, follows input
// `x`.
ChannelView ViewAlongAxis(const PrepareContext& c, int x, bool given) {
  const Shape& shape = c.shape(x);
  const Attr* attr = c.node().attrs.Find("axis");
  const int64_t axis = attr != nullptr ? attr->AsInt() : -1;
  Require(axis >= -1 && axis < shape.rank(), "axis must be -1 or an axis of ", shape, ", but is ",
          axis);
  const ChannelView view = axis < 0 ? ChannelView{.inner = shape.elements()}
                                    : ChannelView{shape.Product(0, axis), shape[axis],
                                                  shape.Product(axis + 1, shape.rank())};
  for (int input = x + 1; given && input < std::min(x + 3, c.num_inputs()); ++input) {
    Require(Compatible(c.shape(input), axis < 0 ? Shape() : Shape{view.channels}),
            "input_min and input_max must have one number for each channel, but one has shape ",
            c.shape(input));
  }
  return view;
}

template <class Visit>
void ForEachOfChannel(const ChannelView& view, int64_t channel, Visit visit) {
  for (int64_t outer = 0; view.inner > 0 && outer < view.outer; ++outer) {
    const int64_t first = (outer * view.channels + channel) * view.inner;
    for (int64_t i = first; i < first + view.inner; ++i) visit(i);
  }
}

// QuantizeAndDequantize*: the levels are multiples of one step, the smallest that covers the range.
struct Symmetric {
  template <class T>
  void Run(RunContext& r) const {
    const T* x = r.in<T>(0);
    T* y = r.out<T>(0);
    for (int64_t channel = 0; channel < view.channels; ++channel) {
      T low = std::numeric_limits<T>::infinity(), high = -low;
      if (range_given) {
        low = r.num_inputs() > 1 ? r.in<T>(1)[channel] : min;
        high = r.num_inputs() > 1 ? r.in<T>(2)[channel] : max;
        Require(low <= high, "input_min ", low, " must not be above input_max ", high);
      } else {
        ForEachOfChannel(view, channel, [&](int64_t i) {
          low = std::min(low, x[i]);
          high = std::max(high, x[i]);
        });
      }
      const auto lowest = static_cast<T>(first), highest = static_cast<T>(last);
      const T from_low = lowest * low > 0 ? lowest / low : std::numeric_limits<T>::max();
      const T from_high = highest * high > 0 ? highest / high : std::numeric_limits<T>::max();
      const T scale = std::min(from_low, from_high);
      const T step = from_low < from_high ? low / lowest : high / highest;
      if (from_low < from_high) {
        high = highest * step;
      } else {
        low = lowest * step;
      }
      ForEachOfChannel(view, channel, [&](int64_t i) {
        const T level = (range_given ? std::max(std::min(x[i], high), low) : x[i]) * scale;
        y[i] = (half_up ? std::floor(level + static_cast<T>(0.5)) : std::rint(level)) * step;
      });
    }
  }

  ChannelView view;
  bool range_given;
  bool half_up;
  int64_t first, last;
  float min = 0, max = 0;
};

Kernel PrepareSymmetric(PrepareContext& c) {
  const bool oldest = c.num_inputs() == 1;
  const bool is_signed = c.attr("signed_input").AsBool();
  const bool range_given = c.attr("range_given").AsBool();
  const int64_t bits = c.num_inputs() == 4 ? c.int_scalar(3) : c.attr("num_bits").AsInt();
  const int most_bits = is_signed ? 61 : 62;
  Require(bits > 0 && bits <= most_bits, "num_bits must be from 1 to ", most_bits, ", but is ",
          bits);
  const Attr* round_mode = c.node().attrs.Find("round_mode");
  const bool half_up = round_mode != nullptr ? round_mode->AsString() == "HALF_UP" : oldest;
  Require(round_mode == nullptr || half_up || round_mode->AsString() == "HALF_TO_EVEN",
          "round_mode must be HALF_TO_EVEN or HALF_UP");
  const int64_t last = (int64_t{1} << (is_signed ? bits - 1 : bits)) - 1;
  const bool narrow = !oldest && c.attr("narrow_range").AsBool();
  Symmetric op = {ViewAlongAxis(c, 0, range_given), range_given, half_up,
                  is_signed ? -last - (narrow ? 0 : 1) : 0, last};
  if (oldest) {
    op.min = c.attr("input_min").AsFloat();
    op.max = c.attr("input_max").AsFloat();
  }
  c.SetShape(0, c.shape(0));
  return Dispatch<FloatTypes>(
      c.dtype(0), [&]<class T>() -> Kernel { return [op](RunContext& r) { op.Run<T>(r); }; });
}

Kernel PrepareSymmetricGradient(PrepareContext& c) {
  c.SetShape(0, MergeShapes(c.shape(0), c.shape(1), "the shapes of gradients and input"));
  const ChannelView view = ViewAlongAxis(c, 1, true);
  for (const int output : {1, 2}) c.SetShape(output, c.shape(2));
  return Dispatch<FloatTypes>(c.dtype(0), [&]<class T>() -> Kernel {
    return [view](RunContext& r) {
      for (const int output : {1, 2}) ZeroElements(r.output(output), 0, view.channels);
      for (int64_t channel = 0; channel < view.channels; ++channel) {
        const T low = r.in<T>(2)[channel], high = r.in<T>(3)[channel];
        ForEachOfChannel(view, channel, [&](int64_t i) {
          const T x = r.in<T>(1)[i];
          r.out<T>(0)[i] = r.in<T>(0)[i] * (x >= low && x <= high ? 1 : 0);
        });
      }
    };
  });
}

using enum Range;

constexpr const char* kArgsAttrs =
    "min: float = -6; max: float = 6; num_bits: int = 8; narrow_range: bool = false";
constexpr const char* kVarsAttrs = "num_bits: int = 8; narrow_range: bool = false";
constexpr const char* kVars = "inputs: float32, min: float32, max: float32 -> outputs: float32";
constexpr const char* kVarsGradient =
    "gradients: float32, inputs: float32, min: float32, max: float32 -> "
    "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32";
constexpr const char* kWithRange = "input: T, input_min: T, input_max: T -> output: T";
constexpr const char* kSymmetricAttrs =
    "signed_input: bool = true; num_bits: int = 8; range_given: bool = false; T: type; "
    "round_mode: string = 'HALF_TO_EVEN'; narrow_range: bool = false; axis: int = -1";
constexpr unsigned kTraits = kPartialShapes | kWidensHalf;

const OpRegistration kOps = {
    {"FakeQuantWithMinMaxArgs", "inputs: float32 -> outputs: float32", kArgsAttrs,
     PrepareFakeQuant<kAttributes>, kPartialShapes},
    {"FakeQuantWithMinMaxVars", kVars, kVarsAttrs, PrepareFakeQuant<kScalars>, kPartialShapes},
    {"FakeQuantWithMinMaxVarsPerChannel", kVars, kVarsAttrs, PrepareFakeQuant<kPerChannel>,
     kPartialShapes},
    {"FakeQuantWithMinMaxArgsGradient", "gradients: float32, inputs: float32 -> backprops: float32",
     kArgsAttrs, PrepareFakeQuantGradient<kAttributes>},
    {"FakeQuantWithMinMaxVarsGradient", kVarsGradient, kVarsAttrs,
     PrepareFakeQuantGradient<kScalars>},
    {"FakeQuantWithMinMaxVarsPerChannelGradient", kVarsGradient, kVarsAttrs,
     PrepareFakeQuantGradient<kPerChannel>},

    {"QuantizeAndDequantize", "input: T -> output: T",
     "signed_input: bool = true; num_bits: int = 8; range_given: bool = false; "
     "input_min: float = 0; input_max: float = 0; T: type",
     PrepareSymmetric, kTraits},
    {"QuantizeAndDequantizeV2", kWithRange, kSymmetricAttrs, PrepareSymmetric, kTraits},
    {"QuantizeAndDequantizeV3",
     "input: T, input_min: T, input_max: T, num_bits: host int32 -> output: T",
     "signed_input: bool = true; range_given: bool = true; T: type; narrow_range: bool = false; "
     "axis: int = -1",
     PrepareSymmetric, kTraits},
    {"QuantizeAndDequantizeV4", kWithRange, kSymmetricAttrs, PrepareSymmetric, kTraits},
    {"QuantizeAndDequantizeV4Grad",
     "gradients: T, input: T, input_min: T, input_max: T -> input_backprop: T, "
     "input_min_backprop: T, input_max_backprop: T",
     "T: type; axis: int = -1", PrepareSymmetricGradient, kWidensHalf},
};

}  // namespace
}  // namespace rillet
