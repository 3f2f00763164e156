// A window that slides over channels-last images, as in convolution and pooling.
#pragma once

#include <array>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace rillet::cpu {

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  // Padding before the input. The padding after it follows from `output`.
  int64_t before = 0;

  int64_t extent() const { return (taps - 1) * dilation + 1; }
  int64_t after() const;
};

// Pixels are numbered through the whole batch, and taps through the whole window.
struct Window {
  int64_t batch = 1;
  // Depth, height and width. Images of lower rank leave the first ones as they are.
  std::array<WindowAxis, 3> axes;

  int64_t input_pixels() const { return batch * axes[0].input * axes[1].input * axes[2].input; }
  int64_t output_pixels() const { return batch * axes[0].output * axes[1].output * axes[2].output; }
  int64_t taps() const { return axes[0].taps * axes[1].taps * axes[2].taps; }
  // The most taps that can meet the input at one position.
  double live_taps() const;

  // Visits, in order, the taps of one output pixel that fall on the input and not on padding.
  void ForEachTap(int64_t output_pixel,
                  absl::FunctionRef<void(int64_t input_pixel, int64_t tap)> visit) const;
};

}  // namespace rillet::cpu
