#include "cpu/window.h"

#include <algorithm>

#include "base/shape_rules.h"

namespace rillet::cpu {

int64_t WindowAxis::after() const {
  return std::max<int64_t>((output - 1) * stride + extent() - input - before, 0);
}

double Window::live_taps() const {
  double count = 1;
  for (const WindowAxis& axis : axes) count *= static_cast<double>(std::min(axis.taps, axis.input));
  return count;
}

void Window::ForEachTap(int64_t output_pixel,
                        absl::FunctionRef<void(int64_t, int64_t)> visit) const {
  struct Range {
    int64_t origin, begin, end;
  };
  std::array<Range, 3> ranges{};
  for (int index = 2; index >= 0; --index) {
    const WindowAxis& axis = axes[index];
    const int64_t origin = output_pixel % axis.output * axis.stride - axis.before;
    output_pixel /= axis.output;
    ranges[index] = {origin, std::max<int64_t>(CeilDiv(-origin, axis.dilation), 0),
                     std::min(CeilDiv(axis.input - origin, axis.dilation), axis.taps)};
    if (ranges[index].begin >= ranges[index].end) return;
  }
  const auto& [depth, height, width] = axes;
  for (int64_t z = ranges[0].begin; z < ranges[0].end; ++z) {
    const int64_t plane = output_pixel * depth.input + ranges[0].origin + z * depth.dilation;
    for (int64_t y = ranges[1].begin; y < ranges[1].end; ++y) {
      const int64_t row = plane * height.input + ranges[1].origin + y * height.dilation;
      for (int64_t x = ranges[2].begin; x < ranges[2].end; ++x) {
        visit(row * width.input + ranges[2].origin + x * width.dilation,
              (z * height.taps + y) * width.taps + x);
      }
    }
  }
}

}  // namespace rillet::cpu
