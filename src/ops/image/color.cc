// Colour spaces, and adjustments of hue, saturation and contrast.
#include <array>
#include <cmath>

#include "ops/op_support.h"

namespace rillet {
namespace {

template <class T>
using Pixel = std::array<T, 3>;

// Hue is in turns.
template <class T>
Pixel<T> ToHsv(Pixel<T> rgb) {
  const auto [red, green, blue] = rgb;
  const T value = std::max({red, green, blue});
  const T range = value - std::min({red, green, blue});
  T hue = 0;
  if (range > 0) {
    const T scale = 1 / range * (T{1} / 6);
    hue = red == value     ? scale * (green - blue)
          : green == value ? scale * (blue - red) + T{2} / 6
                           : scale * (red - green) + T{4} / 6;
  }
  return {hue < 0 ? hue + 1 : hue, value > 0 ? range / value : 0, value};
}

// The colour of this hue whose channels run from `low` to `high`.
template <class T>
Pixel<T> FromHue(T hue, T low, T high) {
  const auto level = [&](T share) { return low + (high - low) * std::clamp<T>(share, 0, 1); };
  const T sixths = hue * 6;
  return {level(std::abs(sixths - 3) - 1), level(2 - std::abs(sixths - 2)),
          level(2 - std::abs(sixths - 4))};
}

template <class T>
Pixel<T> ToRgb(Pixel<T> hsv) {
  return FromHue(hsv[0], (1 - hsv[1]) * hsv[2], hsv[2]);
}

template <class T, class Change>
void MapPixels(RunContext& r, Change change) {
  r.pool().ParallelFor(r.input(0).size() / 3, 30, [&](int64_t begin, int64_t end) {
    const T* in = r.in<T>(0);
    for (int64_t i = 3 * begin; i < 3 * end; i += 3) {
      std::ranges::copy(change(Pixel<T>{in[i], in[i + 1], in[i + 2]}), r.out<T>(0) + i);
    }
  });
}

// TensorFlow's ops differ in the code that they give for a wrong number of channels.
void SetColorShape(PrepareContext& c, int min_rank, Code code = Code::kInvalidArgument) {
  const Shape& shape = c.shape(0);
  RequireMinRank(shape, min_rank, "the images");
  if (!Compatible(shape.back(), 3))
    Fail(code, "the images must have 3 channels, but have shape ", shape);
  c.SetShape(0, shape);
}

template <bool kToHsv>
Kernel PrepareConvert(PrepareContext& c) {
  SetColorShape(c, 1, Code::kFailedPrecondition);
  return Dispatch<FloatTypes>(c.dtype(0), []<class T>() -> Kernel {
    return [](RunContext& r) {
      MapPixels<T>(r, [](Pixel<T> pixel) { return kToHsv ? ToHsv(pixel) : ToRgb(pixel); });
    };
  });
}

void CheckAdjustment(const PrepareContext& c, std::string_view amount) {
  if (c.dtype(0) != DType::kFloat32) FailUnsupportedDType(c.dtype(0));
  RequireRank(c.shape(1), 0, amount);
}

Kernel PrepareHue(PrepareContext& c) {
  CheckAdjustment(c, "delta");
  SetColorShape(c, 3);
  return [](RunContext& r) {
    MapPixels<float>(r, [delta = *r.in<float>(1)](Pixel<float> rgb) {
      const float hue = ToHsv(rgb)[0] + delta;
      return FromHue(hue - std::floor(hue), std::ranges::min(rgb), std::ranges::max(rgb));
    });
  };
}

Kernel PrepareSaturation(PrepareContext& c) {
  CheckAdjustment(c, "scale");
  SetColorShape(c, 3);
  return [](RunContext& r) {
    MapPixels<float>(r, [scale = *r.in<float>(1)](Pixel<float> rgb) {
      Pixel<float> hsv = ToHsv(rgb);
      hsv[1] = std::clamp(hsv[1] * scale, 0.0F, 1.0F);
      return ToRgb(hsv);
    });
  };
}

Kernel PrepareContrast(PrepareContext& c) {
  CheckAdjustment(c, "contrast_factor");
  const Shape& shape = c.shape(0);
  RequireMinRank(shape, 3, "the images");
  c.SetShape(0, shape);
  const int64_t channels = shape.back();
  const int64_t pixels = shape.Product(shape.rank() - 3, shape.rank() - 1);
  return [=](RunContext& r) {
    const float factor = *r.in<float>(1);
    r.pool().ParallelFor(r.input(0).size() / pixels, 5.0 * pixels, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t first = plane / channels * pixels * channels + plane % channels;
        const float* in = r.in<float>(0) + first;
        float* out = r.out<float>(0) + first;
        double sum = 0;
        for (int64_t i = 0; i < pixels; ++i) sum += in[i * channels];
        const auto mean = static_cast<float>(sum / pixels);
        for (int64_t i = 0; i < pixels; ++i) {
          out[i * channels] = (in[i * channels] - mean) * factor + mean;
        }
      }
    });
  };
}

constexpr const char* kAttrs = "T: type = float32";
constexpr unsigned kTraits = kPartialShapes | kWidensHalf;

const OpRegistration kOps = {
    {"RGBToHSV", "images: T -> output: T", kAttrs, PrepareConvert<true>, kTraits},
    {"HSVToRGB", "images: T -> output: T", kAttrs, PrepareConvert<false>, kTraits},
    {"AdjustHue", "images: T, delta: float32 -> output: T", kAttrs, PrepareHue, kTraits},
    {"AdjustSaturation", "images: T, scale: float32 -> output: T", kAttrs, PrepareSaturation,
     kTraits},
    {"AdjustContrastv2", "images: T, contrast_factor: float32 -> output: T", kAttrs,
     PrepareContrast, kTraits},
};

}  // namespace
}  // namespace rillet
