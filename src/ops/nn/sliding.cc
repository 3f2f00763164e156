#include "ops/nn/sliding.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "graph/graph.h"

namespace rillet {
namespace {

constexpr int64_t kMaxStep = std::numeric_limits<int32_t>::max();

}  // namespace

ImageFormat::ImageFormat(const PrepareContext& c, int spatial_rank) {
  const Attr* attr = c.node().attrs.Find("data_format");
  if (attr == nullptr) return;
  const std::string& name = attr->AsString();
  const std::string_view last = spatial_rank == 3 ? "NDHWC" : "NHWC";
  const std::string_view first = spatial_rank == 3 ? "NCDHW" : "NCHW";
  channels_first_ = name == first || name == "CHANNELS_FIRST";
  if (name == "NCHW_VECT_C") Fail(Code::kUnimplemented, "data_format ", name, " is not supported");
  Require(channels_first_ || name == last || name == "CHANNELS_LAST", "data_format must be ", last,
          " or ", first, ", but is '", name, "'");
}

Shape ImageFormat::ToLast(Shape shape) const {
  if (channels_first_) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

Shape ImageFormat::FromLast(Shape shape) const {
  if (channels_first_) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

Staged ImageFormat::Input(ScratchPlan& scratch, DType dtype, const Shape& image) const {
  if (!channels_first_) return {};
  return Staged::Input(scratch, dtype, image, ToLast(Strides(FromLast(image))));
}

Staged ImageFormat::Output(ScratchPlan& scratch, DType dtype, const Shape& image) const {
  if (!channels_first_) return {};
  return Staged::Output(scratch, dtype, image, ToLast(Strides(FromLast(image))));
}

Sliding::Sliding(const PrepareContext& c, int spatial_rank)
    : Sliding(c, spatial_rank, c.attr("strides").AsInts()) {}

Sliding::Sliding(const PrepareContext& c, int spatial_rank, std::span<const int64_t> strides)
    : rank_(spatial_rank),
      format_(c, spatial_rank),
      strides_(Spatial(strides, "strides")),
      dilations_(Shape::Filled(rank_, 1)),
      before_(Shape::Filled(rank_, 0)),
      after_(before_) {
  for (const char* name : {"dilations", "rates"}) {
    const Attr* attr = c.node().attrs.Find(name);
    if (attr != nullptr && !attr->AsList().empty()) dilations_ = Spatial(attr->AsInts(), name);
  }
  ReadPadding(c);
}

void Sliding::ReadPadding(const PrepareContext& c) {
  const std::string& padding = c.attr("padding").AsString();
  const Attr* attr = c.node().attrs.Find("explicit_paddings");
  const std::vector<int64_t> amounts = attr != nullptr ? attr->AsInts() : std::vector<int64_t>();
  same_ = padding == "SAME";
  if (same_ || padding == "VALID") {
    Require(amounts.empty(), "explicit_paddings must be empty when padding is ", padding);
    return;
  }
  Require(padding == "EXPLICIT" && attr != nullptr, "padding must be ",
          attr != nullptr ? "SAME, VALID or EXPLICIT" : "SAME or VALID", ", but is '", padding,
          "'");
  Require(amounts.size() == 2 * (rank_ + 2), "explicit_paddings must have ", 2 * (rank_ + 2),
          " entries, but has ", amounts.size());
  for (const int side : {0, 1}) {
    Shape all;
    for (size_t index = side; index < amounts.size(); index += 2) {
      Require(amounts[index] >= 0 && amounts[index] <= kMaxStep,
              "explicit_paddings must be from 0 to ", kMaxStep, ", but one is ", amounts[index]);
      all.push_back(amounts[index]);
    }
    all = format_.ToLast(all);
    Require(all[0] == 0 && all.back() == 0, "the batch and the channels cannot be padded");
    (side == 0 ? before_ : after_) = all.Slice(1, rank_ + 1);
  }
}

Shape Sliding::Image(const Shape& shape, std::string_view what) const {
  RequireRank(shape, rank_ + 2, what);
  return format_.ToLast(shape);
}

Shape Sliding::Spatial(std::span<const int64_t> values, std::string_view what) const {
  Require(values.size() == rank_ + 2, what, " must have ", rank_ + 2, " entries, but has ",
          values.size());
  for (const int64_t value : values) {
    Require(value > 0 && value <= kMaxStep, what, " must be from 1 to ", kMaxStep, ", but one is ",
            value);
  }
  const Shape all = format_.ToLast(Shape(values));
  if (all[0] != 1 || all.back() != 1) {
    Fail(Code::kUnimplemented, what, " must be 1 for the batch and the channels, but is [",
         absl::StrJoin(values, ","), "]");
  }
  return all.Slice(1, rank_ + 1);
}

cpu::WindowAxis Sliding::Axis(int axis, int64_t input, int64_t taps) const {
  cpu::WindowAxis result = {.input = input,
                            .output = kUnknownDim,
                            .taps = taps,
                            .stride = strides_[axis],
                            .dilation = dilations_[axis]};
  Require(taps != 0, "the window must not be empty");
  if (same_) {
    result.output = input >= 0 ? CeilDiv(input, result.stride)
                               : DivideOpenDim(input, result.stride - 1, result.stride);
  }
  if (taps < 0) return result;

  const int64_t extent = AddDims(MultiplyDims(taps - 1, result.dilation), 1);
  if (same_) {
    if (input >= 0) result.before = SamePaddingBefore(input, extent, result.stride);
    return result;
  }
  result.before = before_[axis];
  if (input < 0) {
    const int64_t offset = before_[axis] + after_[axis] + result.stride - extent;
    // The division below rounds a negative number up, which symbols cannot follow.
    if (result.stride == 1 || LeastSize(input) + offset >= 0)
      result.output = DivideOpenDim(input, offset, result.stride);
    return result;
  }
  const int64_t padded = AddDims(input, before_[axis] + after_[axis]);
  result.output = (AddDims(padded, result.stride) - extent) / result.stride;
  Require(result.output >= 0, "a window of ", extent, " does not fit in a padded input of ", padded,
          " on spatial axis ", axis);
  return result;
}

Shape Sliding::Output(const Shape& image, const Shape& taps, int64_t channels) const {
  Shape output = {image[0]};
  for (int axis = 0; axis < rank_; ++axis) {
    output.push_back(Axis(axis, image[axis + 1], taps[axis]).output);
  }
  output.push_back(channels);
  // Refuses sizes that overflow.
  image.elements();
  output.elements();
  return output;
}

cpu::Window Sliding::Window(const Shape& image, const Shape& taps) const {
  cpu::Window window = {.batch = image[0]};
  for (int axis = 0; axis < rank_; ++axis) {
    window.axes[3 - rank_ + axis] = Axis(axis, image[axis + 1], taps[axis]);
  }
  return window;
}

}  // namespace rillet
