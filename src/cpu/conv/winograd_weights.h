// A 3x3 filter at Winograd's interpolation points.
#pragma once

#include <memory>

#include "base/shape_rules.h"
#include "cpu/gemm/panels.h"

namespace rillet::cpu {

// Tiles of 4 interpolate at 0, +-kNear, +-kFar and infinity. These round less than 1 and 2 do.
inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;
inline constexpr int kMaxPoints = 36;

// Each point has a matrix of panels, and they lie this far apart.
inline int64_t PointFloats(const Panels& panels) { return RoundUp(panels.packed_floats(), 16); }

// `panels` is [in_channels, out_channels], and `tile` is 2 or 4.
std::shared_ptr<const Packing> WinogradPacking(const Panels& panels, int tile);

}  // namespace rillet::cpu
