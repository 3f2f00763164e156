// The attributes and shape rules that convolutions and poolings share.
#pragma once

#include <span>

#include "cpu/window.h"
#include "ops/nn/staging.h"

namespace rillet {

// Where an image keeps its channels. Kernels always see them last.
class ImageFormat {
 public:
  ImageFormat() = default;
  // From `data_format`, if the op has it, for images of this many spatial axes.
  ImageFormat(const PrepareContext& c, int spatial_rank);

  bool channels_first() const { return channels_first_; }

  Shape ToLast(Shape shape) const;
  Shape FromLast(Shape shape) const;
  // `image` is the channels-last shape.
  Staged Input(ScratchPlan& scratch, DType dtype, const Shape& image) const;
  Staged Output(ScratchPlan& scratch, DType dtype, const Shape& image) const;

 private:
  bool channels_first_ = false;
};

// How a window moves. Shapes of images here are channels-last, and may have unknown dims.
class Sliding {
 public:
  // Reads `strides`, `padding` and whichever of `data_format`, `dilations` (or `rates`) and
  // `explicit_paddings` the op has.
  Sliding(const PrepareContext& c, int spatial_rank);
  Sliding(const PrepareContext& c, int spatial_rank, std::span<const int64_t> strides);

  const ImageFormat& format() const { return format_; }

  // Checks the rank of an image in the op's format, and moves its channels last.
  Shape Image(const Shape& shape, std::string_view what) const;
  // Picks the spatial entries of a list that has a positive number for every axis of the image,
  // and 1 for the batch and the channels.
  Shape Spatial(std::span<const int64_t> values, std::string_view what) const;

  Shape Output(const Shape& image, const Shape& taps, int64_t channels) const;
  // For known shapes.
  cpu::Window Window(const Shape& image, const Shape& taps) const;

 private:
  void ReadPadding(const PrepareContext& c);
  cpu::WindowAxis Axis(int axis, int64_t input, int64_t taps) const;

  int rank_;
  ImageFormat format_;
  Shape strides_, dilations_, before_, after_;
  bool same_ = false;
};

}  // namespace rillet
