// Arithmetic on dimensions and shapes that may be partly unknown. Conflicts throw Error.
#pragma once

#include <cstdint>
#include <string_view>

#include "rillet/shape.h"

namespace rillet {

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// While a graph is compiled, a dim that is not known may be a symbol; see symbols.h. So a shape
// rule tests for a negative number, and gives an open dim back only where the size is sure to be
// the same.
inline constexpr int64_t kFirstSymbol = -(int64_t{1} << 60);
constexpr bool IsSymbol(int64_t dim) { return dim <= kFirstSymbol && dim > 2 * kFirstSymbol; }

// These give symbols for symbols, and otherwise kUnknownDim for open dims. They throw on overflow.
int64_t AddDims(int64_t a, int64_t b);
int64_t MultiplyDims(int64_t a, int64_t b);
int64_t CountElements(const Shape& shape);
// (dim + offset) / divisor, rounded down, for a dim that is open.
int64_t DivideOpenDim(int64_t dim, int64_t offset, int64_t divisor);
// The size is sure to be at least this.
int64_t LeastSize(int64_t dim);

// How far windows of this extent start before an input that is padded as SAME.
int64_t SamePaddingBefore(int64_t input, int64_t extent, int64_t stride);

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
