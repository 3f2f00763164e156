// Bilinear and nearest-neighbour resizing, of whole images and of boxes in them.
#include <cmath>

#include "cpu/elementwise/lerp.h"
#include "ops/image/resizing.h"

namespace rillet {
namespace {

// An output position's two neighbours in the input.
struct Between {
  int64_t low;
  int64_t high;
  float weight;
};

// `low` and `high` are multiplied by `stride`.
Between Neighbours(float position, int64_t size, int64_t stride) {
  const auto index = [&](float whole) {
    return std::clamp<int64_t>(static_cast<int64_t>(whole), 0, size - 1) * stride;
  };
  const float floor = std::floor(position);
  return {index(floor), index(std::ceil(position)), position - floor};
}

std::vector<Between> Neighbours(const AxisMap& map, int64_t stride) {
  std::vector<Between> all(map.out_size);
  for (int64_t i = 0; i < map.out_size; ++i)
    all[i] = Neighbours(map.Source(i), map.in_size, stride);
  return all;
}

template <class T>
void MixRuns(const T* a, const T* b, float weight, int64_t count, float* out) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) Store4(Mix(Load4(a + i), Load4(b + i), weight), out + i);
  for (; i < count; ++i) out[i] = Mix<float>(a[i], b[i], weight);
}

// Resizes one row of `in_size` elements. It may write one float past the end.
template <class T>
void StretchRow(const std::byte* row, int64_t in_size, std::span<const Between> columns,
                int64_t channels, float* out) {
  const auto* in = reinterpret_cast<const T*>(row);
  if (channels == 1) {
    for (const Between& x : columns) *out++ = Mix<float>(in[x.low], in[x.high], x.weight);
    return;
  }
  if constexpr (std::is_same_v<T, float>) {
    if (channels >= 8) {
      const cpu::LerpKernel blend = cpu::GetLerpKernel();
      for (const Between& x : columns)
        blend(in + x.low, in + x.high, x.weight, channels, std::exchange(out, out + channels));
      return;
    }
  }
  auto x = columns.begin();
  // The fourth lane is overwritten by the next pixel.
  for (; channels == 3 && x != columns.end() && x->high + 4 <= in_size; ++x, out += 3) {
    Store4(Mix(Load4(in + x->low), Load4(in + x->high), x->weight), out);
  }
  for (; x != columns.end(); ++x, out += channels) {
    MixRuns(in + x->low, in + x->high, x->weight, channels, out);
  }
}

Kernel PrepareBilinear(PrepareContext& c) {
  const Shape shape = ResizedShape(c, 1);
  const Shape input = c.shape(0);
  const AxisMap down(c, input[1], shape[1]);
  const AxisMap across(c, input[2], shape[2]);
  if (shape == input && shape.known() && c.dtype(0) == DType::kFloat32) {
    c.SetView(0, 0, shape);
    return {};
  }
  c.SetShape(0, shape);
  if (c.shapes_only() || shape[0] == 0) return {};
  const int64_t in_width = input[2] * input[3];
  const int64_t width = shape[2] * shape[3];
  const int64_t row_bytes = in_width * DTypeSize(c.dtype(0));
  const auto stretch = Dispatch<PixelTypes>(c.dtype(0), []<class T>() { return &StretchRow<T>; });
  return
      [=, rows = Neighbours(down, 1), columns = Neighbours(across, shape[3]),
       blend = cpu::GetLerpKernel(), bands = RowBands(c, shape, 2 * (width + 1))](RunContext& r) {
        bands.Run(r, [&](int64_t begin, int64_t end, float* floats) {
          // Neighbouring input rows differ in parity, so both stay here while output rows need
          // them.
          int64_t held[2] = {-1, -1};
          const auto stretched = [&](int64_t row) {
            float* buffer = floats + row % 2 * (width + 1);
            if (std::exchange(held[row % 2], row) != row) {
              stretch(r.in(0) + row * row_bytes, in_width, columns, shape[3], buffer);
            }
            return buffer;
          };
          for (int64_t row = begin; row < end; ++row) {
            const Between& y = rows[row % shape[1]];
            const int64_t top = row / shape[1] * input[1];
            blend(stretched(top + y.low), stretched(top + y.high), y.weight, width,
                  r.out<float>(0) + row * width);
          }
        });
      };
}

std::vector<int64_t> NearestOffsets(const AxisMap& map, int64_t stride) {
  std::vector<int64_t> offsets(map.out_size);
  for (int64_t i = 0; i < map.out_size; ++i) {
    const float at = (static_cast<float>(i) + (map.half_pixel_centers ? 0.5F : 0)) * map.scale;
    offsets[i] = map.Clamp(static_cast<int64_t>(map.align_corners ? std::round(at) : at)) * stride;
  }
  return offsets;
}

// A fixed kBytes turns the copy into a move or two; 0 stands for any size.
template <size_t kBytes>
void PickPixels(const std::byte* in, std::span<const int64_t> offsets, size_t bytes,
                std::byte* out) {
  const size_t size = kBytes == 0 ? bytes : kBytes;
  for (const int64_t offset : offsets) {
    std::memcpy(out, in + offset, size);
    out += size;
  }
}

auto PixelPicker(size_t bytes) {
  switch (bytes) {
    case 1:
      return &PickPixels<1>;
    case 3:
      return &PickPixels<3>;
    case 4:
      return &PickPixels<4>;
    case 8:
      return &PickPixels<8>;
    case 12:
      return &PickPixels<12>;
    case 16:
      return &PickPixels<16>;
    default:
      return &PickPixels<0>;
  }
}

Kernel PrepareNearest(PrepareContext& c) {
  if (!IsPlain(c.dtype(0))) FailUnsupportedDType(c.dtype(0));
  const Shape shape = ResizedShape(c, 1);
  const Shape& input = c.shape(0);
  const AxisMap down(c, input[1], shape[1]);
  const AxisMap across(c, input[2], shape[2]);
  c.SetShape(0, shape);
  if (c.shapes_only() || shape[0] == 0) return {};
  const int64_t pixel_bytes = shape[3] * DTypeSize(c.dtype(0));
  const int64_t image_bytes = input[1] * input[2] * pixel_bytes;
  const int64_t row_bytes = shape[2] * pixel_bytes;
  return [=, rows = NearestOffsets(down, input[2] * pixel_bytes),
          columns = NearestOffsets(across, pixel_bytes),
          pick = PixelPicker(pixel_bytes)](RunContext& r) {
    const double cost = static_cast<double>(row_bytes) / 8 + shape[2];
    r.pool().ParallelFor(shape[0] * shape[1], cost, [&](int64_t begin, int64_t end) {
      const std::byte* previous = nullptr;
      for (int64_t row = begin; row < end; ++row) {
        const std::byte* in = r.in(0) + row / shape[1] * image_bytes + rows[row % shape[1]];
        std::byte* out = r.out(0) + row * row_bytes;
        if (std::exchange(previous, in) == in) {
          std::memcpy(out, out - row_bytes, row_bytes);
        } else {
          pick(in, columns, pixel_bytes, out);
        }
      }
    });
  };
}

struct Cropping {
  bool nearest;
  float outside;

  // Where sample `index` of `count` between two of a box's edges falls; nothing if off the image.
  std::optional<Between> Locate(float from, float to, int64_t index, int64_t count, int64_t size,
                                int64_t stride) const {
    const auto last = static_cast<float>(size - 1);
    const float at = count > 1 ? from * last + index * ((to - from) * last / (count - 1))
                               : static_cast<float>(0.5 * (from + to) * last);
    if (!(at >= 0 && at <= last)) return std::nullopt;
    return Neighbours(nearest ? std::round(at) : at, size, stride);
  }

  // All the rows of a box share these.
  void LocateColumns(RunContext& r) const {
    const Shape& shape = r.output(0).shape();
    auto* columns = r.scratch<std::optional<Between>>();
    for (int64_t index = 0; index < shape[0]; ++index) {
      const float* box = r.in<float>(1) + index * 4;
      for (int64_t x = 0; x < shape[2]; ++x)
        std::construct_at(columns++,
                          Locate(box[1], box[3], x, shape[2], r.input(0).dim(2), shape[3]));
    }
  }

  template <class T>
  void CropRow(RunContext& r, int64_t row) const {
    const Shape& input = r.input(0).shape();
    const Shape& shape = r.output(0).shape();
    const int64_t channels = shape[3];
    const int64_t width = shape[2];
    const int64_t pitch = input[2] * channels;
    const float* box = r.in<float>(1) + row / shape[1] * 4;
    const T* image = r.in<T>(0) + r.in<int32_t>(2)[row / shape[1]] * input[1] * pitch;
    float* out = r.out<float>(0) + row * width * channels;
    const auto y = Locate(box[0], box[2], row % shape[1], shape[1], input[1], pitch);
    const auto* columns = r.scratch<std::optional<Between>>() + row / shape[1] * width;
    for (int64_t column = 0; column < width; ++column, out += channels) {
      const std::optional<Between> x = columns[column];
      if (!x || !y) {
        std::fill_n(out, channels, outside);
      } else if (nearest) {
        std::copy_n(image + y->low + x->low, channels, out);
      } else {
        const T* top = image + y->low;
        const T* bottom = image + y->high;
        int64_t i = 0;
        // A fourth lane after three channels is overwritten by the next pixel.
        const int64_t spare = column + 1 < width && x->high + channels < pitch ? 1 : 0;
        for (; i + 4 <= channels + spare; i += 4) {
          Store4(Mix(Mix(Load4(top + x->low + i), Load4(top + x->high + i), x->weight),
                     Mix(Load4(bottom + x->low + i), Load4(bottom + x->high + i), x->weight),
                     y->weight),
                 out + i);
        }
        for (; i < channels; ++i) {
          out[i] = Mix(Mix<float>(top[x->low + i], top[x->high + i], x->weight),
                       Mix<float>(bottom[x->low + i], bottom[x->high + i], x->weight), y->weight);
        }
      }
    }
  }
};

Kernel PrepareCropAndResize(PrepareContext& c) {
  Shape shape = ResizedShape(c, 3);
  shape[0] = 0;
  if (c.shape(1).elements() != 0 || c.shape(2).elements() != 0) {
    RequireRank(c.shape(2), 1, "box_ind");
    shape[0] = MergeShapes(c.shape(1), {c.shape(2)[0], 4}, "the boxes' shape and [boxes, 4]")[0];
  }
  const std::string& method = c.attr("method").AsString();
  Require(method == "bilinear" || method == "nearest", "method '", method,
          "' is neither 'bilinear' nor 'nearest'");
  c.SetShape(0, shape);
  if (c.shapes_only()) return {};
  c.ReserveScratch(MultiplyDims(MultiplyDims(shape[0], shape[2]), sizeof(std::optional<Between>)));
  const Cropping cropping = {method == "nearest", c.attr("extrapolation_value").AsFloat()};
  const auto crop_row =
      Dispatch<PixelTypes>(c.dtype(0), []<class T>() { return &Cropping::CropRow<T>; });
  return [=](RunContext& r) {
    for (const float edge : r.input(1).values<float>()) {
      Require(std::isfinite(edge), "boxes must be finite, but one holds ", edge);
    }
    for (const int32_t image : r.input(2).values<int32_t>()) {
      if (image < 0 || image >= r.input(0).dim(0)) {
        Fail(Code::kOutOfRange, "box_ind ", image, " is not in [0, ", r.input(0).dim(0), ")");
      }
    }
    cropping.LocateColumns(r);
    const double cost = shape[2] * (4.0 + 4.0 * shape[3]);
    r.pool().ParallelFor(shape[0] * shape[1], cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) (cropping.*crop_row)(r, row);
    });
  };
}

constexpr const char* kResizeAttrs =
    "T: type; align_corners: bool = false; half_pixel_centers: bool = false";

const OpRegistration kOps = {
    {"ResizeBilinear", "images: T, size: host int32 -> resized_images: float32", kResizeAttrs,
     PrepareBilinear, kPartialShapes | kWidensHalf},
    {"ResizeNearestNeighbor", "images: T, size: host int32 -> resized_images: T", kResizeAttrs,
     PrepareNearest, kPartialShapes},
    {"CropAndResize",
     "image: T, boxes: float32, box_ind: int32, crop_size: host int32 -> crops: float32",
     "T: type; method: string = 'bilinear'; extrapolation_value: float = 0", PrepareCropAndResize,
     kPartialShapes | kWidensHalf},
};

}  // namespace
}  // namespace rillet
