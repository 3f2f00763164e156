// Arithmetic on dimensions and shapes that may be partly unknown. Conflicts throw Error.
#pragma once

#include <cstdint>
#include <string_view>

#include "rillet/shape.h"

namespace rillet {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// Unknown if either is. Both throw on overflow.
int64_t AddDims(int64_t a, int64_t b);
int64_t MultiplyDims(int64_t a, int64_t b);

constexpr bool Compatible(int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; }
bool Compatible(const PartialShape& a, const PartialShape& b);

// What is known of one dimension, or shape, that both describe. `what` names it in the error.
int64_t MergeDims(int64_t a, int64_t b, std::string_view what);
Shape MergeShapes(const Shape& a, const Shape& b, std::string_view what);

// What holds for a tensor that may have either shape.
PartialShape CommonShape(const PartialShape& a, const PartialShape& b);

// NumPy's broadcasting.
Shape BroadcastShapes(const Shape& a, const Shape& b);

// Turns an axis in [-rank, rank) into one in [0, rank).
int NormalizeAxis(int64_t axis, int rank);

void RequireRank(const Shape& shape, int rank, std::string_view what);
void RequireMinRank(const Shape& shape, int rank, std::string_view what);

// Row-major strides, in elements.
Shape Strides(const Shape& shape);

inline bool IsKnown(const PartialShape& shape) { return shape && shape->known(); }
std::string ToString(const PartialShape& shape);

}  // namespace rillet
