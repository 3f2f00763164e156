#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <new>

#include "absl/functional/function_ref.h"
#include "ops/image/codecs.h"

namespace rillet {
namespace {

// A libpng reader or writer whose errors become exceptions, and whose warnings are dropped.
class Codec {
 public:
  explicit Codec(bool writes) : writes_(writes) {
    const auto on_error = [](png_structp png, png_const_charp message) {
      std::snprintf(static_cast<char*>(png_get_error_ptr(png)), kMessageSize, "%s", message);
      png_longjmp(png, 1);
    };
    png = (writes ? png_create_write_struct : png_create_read_struct)(
        PNG_LIBPNG_VER_STRING, message_, on_error, [](png_structp, png_const_charp) {});
    info = png_create_info_struct(png);
  }
  Codec(const Codec&) = delete;
  ~Codec() {
    if (writes_) {
      png_destroy_write_struct(&png, &info);
    } else {
      png_destroy_read_struct(&png, &info, nullptr);
    }
  }

  // An error jumps out of `calls`, so it must hold nothing that has a destructor.
  void Try(absl::FunctionRef<void()> calls) {
    if (info == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png)) != 0) Fail(Code::kInvalidArgument, "PNG: ", &message_[0]);
    calls();
  }

  png_structp png;
  png_infop info;

 private:
  static constexpr size_t kMessageSize = 200;

  bool writes_;
  char message_[kMessageSize] = {};
};

void ReadBytes(png_structp png, png_bytep out, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (size > rest.size()) png_error(png, "the file is cut short");
  std::memcpy(out, rest.data(), size);
  rest.remove_prefix(size);
}

void WriteBytes(png_structp png, png_bytep bytes, size_t size) {
  auto& file = *static_cast<std::string*>(png_get_io_ptr(png));
  // No exception may pass through libpng.
  if (!Guard([&] { file.append(reinterpret_cast<const char*>(bytes), size); }).ok()) {
    png_error(png, "out of memory");
  }
}

// Asks libpng for whole samples in `channels` channels.
void RequestFormat(png_structp png, png_infop info, int channels, bool wide) {
  const int color = png_get_color_type(png, info);
  const int depth = png_get_bit_depth(png, info);
  const bool palette = color == PNG_COLOR_TYPE_PALETTE;
  const bool gray = (color & PNG_COLOR_MASK_COLOR) == 0;
  const bool transparent_color = png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  if (channels == 0) channels = palette ? 3 + transparent_color : png_get_channels(png, info);

  if (channels % 2 == 1) {
    png_set_strip_alpha(png);
  } else if (transparent_color) {
    png_set_tRNS_to_alpha(png);
  } else if ((color & PNG_COLOR_MASK_ALPHA) == 0) {
    // As in TensorFlow, this is not opaque for depths under 8.
    png_set_add_alpha(png, (1U << depth) - 1, PNG_FILLER_AFTER);
  }
  if (palette) png_set_palette_to_rgb(png);
  if (gray && depth < 8) png_set_expand_gray_1_2_4_to_8(png);
  if (gray && channels >= 3) png_set_gray_to_rgb(png);
  if (!gray && channels < 3) png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  if (wide) {
    png_set_swap(png);
  } else {
    png_set_strip_16(png);
  }
}

}  // namespace

Tensor DecodePng(std::string_view file, int channels, bool wide) {
  Codec codec(false);
  png_structp png = codec.png;
  png_infop info = codec.info;
  int passes = 0;
  codec.Try([&] {
    png_set_read_fn(png, &file, ReadBytes);
    // Compressed text could be huge, and is of no use here.
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                                reinterpret_cast<png_const_bytep>("zTXt\0iTXt"), 2);
    png_read_info(png, info);
    RequestFormat(png, info, channels, wide);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });
  const Shape shape = {png_get_image_height(png, info), png_get_image_width(png, info),
                       png_get_channels(png, info)};
  RequireDecodable(shape);
  Tensor image(png_get_bit_depth(png, info) == 16 ? DType::kUInt16 : DType::kUInt8, shape);
  const size_t row_bytes = image.bytes() / shape[0];
  Require(png_get_rowbytes(png, info) == row_bytes, "the PNG file's pixel format is not supported");
  codec.Try([&] {
    for (int64_t row = 0; row < passes * shape[0]; ++row) {
      png_read_row(png, image.data<uint8_t>() + row % shape[0] * row_bytes, nullptr);
    }
    png_read_end(png, nullptr);
  });
  if (!wide || image.dtype() == DType::kUInt16) return image;
  Tensor widened(DType::kUInt16, shape);
  std::ranges::transform(image.values<uint8_t>(), widened.data<uint16_t>(),
                         [](uint8_t value) { return value * 257; });
  return widened;
}

std::string EncodePng(const Tensor& image, int compression) {
  constexpr int kColorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  Require(image.dim(0) <= PNG_USER_HEIGHT_MAX && image.dim(1) <= PNG_USER_WIDTH_MAX,
          "an image of shape ", image.shape(), " is too large for PNG");
  std::string file;
  Codec codec(true);
  codec.Try([&] {
    png_set_write_fn(codec.png, &file, WriteBytes, [](png_structp) {});
    png_set_compression_level(codec.png, compression);
    png_set_compression_mem_level(codec.png, 9);
    png_set_IHDR(codec.png, codec.info, image.dim(1), image.dim(0), 8 * DTypeSize(image.dtype()),
                 kColorTypes[image.dim(2) - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(codec.png, codec.info);
    png_set_swap(codec.png);
    for (int64_t row = 0; row < image.dim(0); ++row) {
      png_write_row(codec.png, image.data<uint8_t>() + row * (image.bytes() / image.dim(0)));
    }
    png_write_end(codec.png, nullptr);
  });
  return file;
}

}  // namespace rillet
