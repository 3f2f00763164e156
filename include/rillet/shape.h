#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "rillet/export.h"

namespace rillet {

inline constexpr int kMaxRank = 12;
inline constexpr int64_t kUnknownDim = -1;

// Dimensions, outermost first, held inline. A tensor's are never negative; a description of a
// tensor may hold kUnknownDim. Growing past kMaxRank throws Error.
class RILLET_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);
  static Shape Filled(int rank, int64_t dim);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return dims_[axis]; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  int64_t back() const { return dims_[rank_ - 1]; }
  const int64_t* begin() const { return dims_; }
  const int64_t* end() const { return dims_ + rank_; }
  int64_t* begin() { return dims_; }
  int64_t* end() { return dims_ + rank_; }

  void push_back(int64_t dim) { Insert(rank_, dim); }
  void Append(const Shape& other);
  void Insert(int axis, int64_t dim);
  void Erase(int axis);
  // Axes [from, to).
  Shape Slice(int from, int to) const { return Shape(std::span(dims_ + from, dims_ + to)); }
  Shape From(int from) const { return Slice(from, rank_); }

  bool known() const;
  // The product of axes [from, to), or kUnknownDim if one is unknown. Throws Error on overflow.
  int64_t Product(int from, int to) const;
  int64_t elements() const { return Product(0, rank_); }

  // For example "[?,224,224,3]".
  std::string ToString() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (int axis = 0; axis < a.rank_; ++axis) {
      if (a.dims_[axis] != b.dims_[axis]) return false;
    }
    return true;
  }

  template <class Sink>
  friend void AbslStringify(Sink& sink, const Shape& shape) {
    sink.Append(shape.ToString());
  }

 private:
  int rank_ = 0;
  int64_t dims_[kMaxRank] = {};
};

// Empty when even the rank is unknown.
using PartialShape = std::optional<Shape>;

}  // namespace rillet
