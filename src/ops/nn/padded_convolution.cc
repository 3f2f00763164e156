// The ops in which optimize_for_inference joins a bilinear resize, a mirror pad and a convolution.
#include <algorithm>
#include <cmath>

#include "cpu/conv/convolution.h"
#include "ops/nn/packed_op.h"
#include "ops/nn/sliding.h"
#include "ops/op_support.h"

namespace rillet {
namespace {

// Maps positions along one axis of the padded image back to the input.
struct Axis {
  struct Sample {
    int64_t low, high;
    float fraction;
  };

  Sample At(int64_t position) const {
    position -= before;
    if (position < 0) position = -position - repeats_edge;
    if (position >= resized) position = 2 * (resized - 1) + repeats_edge - position;
    if (resized == input) return {position, position, 0};
    const float source = static_cast<float>(position) * scale;
    const auto low = std::min(static_cast<int64_t>(source), input - 1);
    const auto high = std::min(static_cast<int64_t>(std::ceil(source)), input - 1);
    return {low, high, source - static_cast<float>(low)};
  }

  int64_t input, resized, before, repeats_edge;
  float scale;
};

template <class T>
void Sample(const Shape& padded, const Axis& rows, const Axis& columns, const void* input,
            void* to) {
  const int64_t channels = padded[3];
  auto* next = static_cast<T*>(to);
  for (int64_t line = 0; line < padded[0] * padded[1]; ++line) {
    const Axis::Sample y = rows.At(line % padded[1]);
    const T* image =
        static_cast<const T*>(input) + line / padded[1] * rows.input * columns.input * channels;
    for (int64_t column = 0; column < padded[2]; ++column) {
      const Axis::Sample x = columns.At(column);
      const auto blend = [](T a, T b, float fraction) {
        return fraction == 0 ? a : a + (b - a) * fraction;
      };
      for (int64_t i = 0; i < channels; ++i) {
        const auto across = [&](int64_t row) {
          const T* first = image + row * columns.input * channels + i;
          return blend(first[x.low * channels], first[x.high * channels], x.fraction);
        };
        *next++ = blend(across(y.low), across(y.high), y.fraction);
      }
    }
  }
}

Kernel PreparePaddedConvolution(PrepareContext& c) {
  const bool resizes = c.num_inputs() == 4;
  const int filter_input = c.num_inputs() - 1;
  const Shape& filter = c.shape(filter_input);
  const Sliding sliding(c, 2);
  Shape padded = sliding.Image(c.shape(0), "the input");
  Require(padded.elements() > 0, "the input must not be empty, but has shape ", padded);
  RequireRank(filter, 4, "the filter");
  MergeDims(padded[3], filter[2], "the channels of the input and the filter");
  const std::string& mode = c.attr("mode").AsString();
  Require(mode == "REFLECT" || mode == "SYMMETRIC", "mode must be REFLECT or SYMMETRIC, but is '",
          mode, "'");
  MergeShapes(c.shape(filter_input - 1), {4, 2}, "the shape of paddings and the expected one");
  const std::vector<int64_t> paddings = c.ints(filter_input - 1);
  Require(paddings[0] == 0 && paddings[1] == 0 && paddings[6] == 0 && paddings[7] == 0,
          "the batch and the channels cannot be padded");
  const Shape size = resizes ? ShapeFromTensor(c.value(1)) : padded.Slice(1, 3);
  Require(size.rank() == 2 && size.elements() > 0, "size must be two positive numbers, but is ",
          size);

  Axis axes[2];
  for (const int axis : {0, 1}) {
    const int64_t input = padded[axis + 1], resized = size[axis];
    const int64_t before = paddings[2 * axis + 2], after = paddings[2 * axis + 3];
    const int64_t repeats_edge = mode == "SYMMETRIC" ? 1 : 0;
    Require(std::min(before, after) >= 0 && std::max(before, after) < resized + repeats_edge,
            "an axis of ", resized, " cannot be mirrored by ", before, " and ", after);
    const int corners = resizes && c.attr("resize_align_corners").AsBool() && resized > 1 ? 1 : 0;
    axes[axis] = {input, resized, before, repeats_edge,
                  static_cast<float>(input - corners) / static_cast<float>(resized - corners)};
    padded[axis + 1] = before + resized + after;
  }
  c.SetShape(0, sliding.Output(padded, filter.Slice(0, 2), filter[3]));
  const auto sample = Dispatch<FloatTypes>(c.dtype(0), []<class T>() { return &Sample<T>; });
  if (c.shapes_only()) return {};

  ScratchPlan scratch(c);
  const size_t padded_at = scratch.Add(c.dtype(0), padded);
  const cpu::Convolution convolution = {sliding.Window(padded, filter.Slice(0, 2)), padded[3],
                                        filter[3]};
  const PackedOp sum(c, scratch, CheckedConvolution(c, convolution), c.weight(filter_input));
  return sum.Describe(*c.outputs()[0].fact.shape, filter.Slice(0, 3).elements(),
                      [=](RunContext& r) {
                        sample(padded, axes[0], axes[1], r.in(0), r.scratch() + padded_at);
                        sum.Run(r, r.scratch() + padded_at, r.in(filter_input), r.out(0));
                      });
}

const OpRegistration kOps = {
    {"FusedPadConv2D", "input: T, paddings: host int32, filter: T -> output: T",
     "T: type; mode: string; strides: list(int); padding: string", PreparePaddedConvolution,
     kWidensHalf},
    {"FusedResizeAndPadConv2D",
     "input: T, size: host int32, paddings: host int32, filter: T -> output: T",
     "T: type; resize_align_corners: bool = false; mode: string; strides: list(int); "
     "padding: string",
     PreparePaddedConvolution, kWidensHalf},
};

}  // namespace
}  // namespace rillet
