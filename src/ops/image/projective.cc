// Projective warps, which rotate, shear, zoom and shift images.
#include <cmath>

#include "ops/image/resizing.h"
#include "ops/math/scalar_math.h"

namespace rillet {
namespace {

enum class FillMode { kConstant, kReflect, kWrap, kNearest };

FillMode ParseFillMode(const std::string& name) {
  if (name == "CONSTANT") return FillMode::kConstant;
  if (name == "REFLECT") return FillMode::kReflect;
  if (name == "WRAP") return FillMode::kWrap;
  Require(name == "NEAREST", "fill_mode '", name, "' is not CONSTANT, REFLECT, WRAP or NEAREST");
  return FillMode::kNearest;
}

// Brings a position from outside the image into it, unless the mode is to fill with a constant.
float MapInside(FillMode mode, float at, float size) {
  const float last = size - 1;
  if (mode == FillMode::kConstant || (at >= 0 && at <= last)) return at;
  if (size <= 1) return 0;
  if (mode == FillMode::kReflect) {
    const float period = 2 * size;
    const bool before = at < 0;
    at -= period * std::trunc(at / period);
    if (before) {
      at = at < -size ? at + period : -at - 1;
    } else if (at >= size) {
      at = period - at - 1;
    }
  } else if (mode == FillMode::kWrap) {
    at -= size * (std::trunc(at / last) - (at < 0 ? 1 : 0));
  }
  return std::clamp(at, 0.0F, last);
}

template <class T>
T PixelValue(float value) {
  if constexpr (std::is_integral_v<T>) return FloatToInt<T>(value);
  return static_cast<T>(value);
}

template <class T>
void WarpRow(RunContext& r, FillMode mode, bool bilinear, int64_t row) {
  const Shape& input = r.input(0).shape();
  const Shape& shape = r.output(0).shape();
  const int64_t channels = shape[3];
  const int64_t index = row / shape[1];
  const T* image = r.in<T>(0) + index * input[1] * input[2] * channels;
  const float* t = r.in<float>(1) + (r.input(1).dim(0) == 1 ? 0 : index * 8);
  const T fill = PixelValue<T>(r.num_inputs() > 3 ? *r.in<float>(3) : 0);
  // Null off the image.
  const auto pixel = [&](double y, double x) -> const T* {
    if (!(y >= 0 && y < input[1] && x >= 0 && x < input[2])) return nullptr;
    return image + (static_cast<int64_t>(y) * input[2] + static_cast<int64_t>(x)) * channels;
  };

  T* out = r.out<T>(0) + row * shape[2] * channels;
  const auto v = static_cast<float>(row % shape[1]);
  for (int64_t column = 0; column < shape[2]; ++column, out += channels) {
    const auto u = static_cast<float>(column);
    const float depth = t[6] * u + t[7] * v + 1;
    const float x = MapInside(mode, (t[0] * u + t[1] * v + t[2]) / depth, input[2]);
    const float y = MapInside(mode, (t[3] * u + t[4] * v + t[5]) / depth, input[1]);
    if (depth == 0 || !bilinear) {
      const T* nearest = depth == 0 ? nullptr : pixel(std::round(y), std::round(x));
      for (int64_t i = 0; i < channels; ++i) out[i] = nearest ? nearest[i] : fill;
      continue;
    }
    const float left = std::floor(x);
    const float top = std::floor(y);
    const T* corners[] = {pixel(top, left), pixel(top, left + 1), pixel(top + 1, left),
                          pixel(top + 1, left + 1)};
    for (int64_t i = 0; i < channels; ++i) {
      const auto across = [&](const T* a, const T* b) {
        return (left + 1 - x) * static_cast<float>(a ? a[i] : fill) +
               (x - left) * static_cast<float>(b ? b[i] : fill);
      };
      out[i] = PixelValue<T>((top + 1 - y) * across(corners[0], corners[1]) +
                             (y - top) * across(corners[2], corners[3]));
    }
  }
}

Kernel PrepareTransform(PrepareContext& c) {
  const Shape shape = ResizedShape(c, 2);
  const Shape& transforms = c.shape(1);
  Require(Compatible(transforms, Shape{1, 8}) || Compatible(transforms, Shape{shape[0], 8}),
          "transforms must have shape [1,8] or [images,8], but have shape ", transforms);
  if (c.num_inputs() > 3) RequireRank(c.shape(3), 0, "fill_value");
  const std::string& interpolation = c.attr("interpolation").AsString();
  const bool bilinear = interpolation == "BILINEAR";
  Require(bilinear || interpolation == "NEAREST", "interpolation '", interpolation,
          "' is neither NEAREST nor BILINEAR");
  const FillMode mode = ParseFillMode(c.attr("fill_mode").AsString());
  c.SetShape(0, shape);
  const auto warp = Dispatch<IndexTypes::With<float, double, uint8_t>>(
      c.dtype(0), []<class T>() { return &WarpRow<T>; });
  return [=](RunContext& r) {
    const double cost = shape[2] * (50.0 + 10.0 * shape[3]);
    r.pool().ParallelFor(shape[0] * shape[1], cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) warp(r, mode, bilinear, row);
    });
  };
}

constexpr const char* kAttrs = "dtype: type; interpolation: string; fill_mode: string = 'CONSTANT'";

const OpRegistration kOps = {
    {"ImageProjectiveTransformV2",
     "images: dtype, transforms: float32, output_shape: host int32 -> transformed_images: dtype",
     kAttrs, PrepareTransform, kPartialShapes | kWidensHalf},
    {"ImageProjectiveTransformV3",
     "images: dtype, transforms: float32, output_shape: host int32, fill_value: float32 "
     "-> transformed_images: dtype",
     kAttrs, PrepareTransform, kPartialShapes | kWidensHalf},
};

}  // namespace
}  // namespace rillet
