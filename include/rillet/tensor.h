#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

#include "rillet/dtype.h"
#include "rillet/export.h"
#include "rillet/shape.h"

namespace rillet {

class Allocator;

// A dense row-major array. Copies share the elements; Clone() does not. String elements are
// std::string. Misuse (a negative dimension, a wrong element type or count) throws Error.
class RILLET_API Tensor {
 public:
  // No tensor at all: valid() is false.
  Tensor() = default;
  // Numbers start uninitialised, strings empty. The allocator must outlive the elements.
  Tensor(DType dtype, const Shape& shape);
  Tensor(DType dtype, const Shape& shape, Allocator& allocator);

  static Tensor Zeros(DType dtype, const Shape& shape);
  // Uses the caller's elements in place. With no `owner` they must outlive every copy.
  static Tensor Wrap(DType dtype, const Shape& shape, void* data, std::shared_ptr<void> owner = {});

  template <class T>
  static Tensor Of(const Shape& shape, std::span<const T> values) {
    Tensor tensor(kDTypeOf<T>, shape);
    tensor.RequireSize(values.size());
    std::copy(values.begin(), values.end(), tensor.data<T>());
    return tensor;
  }
  template <class T>
  static Tensor Of(const Shape& shape, std::initializer_list<T> values) {
    return Of(shape, std::span<const T>(values.begin(), values.size()));
  }
  template <class T>
  static Tensor Scalar(const T& value) {
    return Of<T>({}, {value});
  }

  bool valid() const { return dtype_ != DType::kInvalid; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t dim(int axis) const { return shape_[axis]; }
  int64_t size() const { return size_; }
  size_t bytes() const { return size_ * DTypeSize(dtype_); }

  // The elements; T must match the dtype.
  template <class T>
  std::span<const T> values() const {
    RequireDType(kDTypeOf<T>);
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> values() {
    RequireDType(kDTypeOf<T>);
    return {data<T>(), static_cast<size_t>(size_)};
  }
  // The only element.
  template <class T>
  const T& scalar() const {
    RequireSize(1);
    return values<T>()[0];
  }

  // The first element, unchecked.
  template <class T = std::byte>
  const T* data() const {
    return static_cast<const T*>(data_);
  }
  template <class T = std::byte>
  T* data() {
    return static_cast<T*>(data_);
  }

  // Shares the elements from number `first` on, under another shape.
  Tensor View(const Shape& shape, int64_t first = 0) const;
  Tensor Clone() const;

  // Whether this tensor keeps its elements alive, and whether nothing else does.
  bool owns_data() const { return owner_ != nullptr; }
  bool unique() const { return owner_.use_count() == 1; }
  // The same elements, without keeping them alive.
  Tensor Borrow() const {
    Tensor borrowed;
    borrowed.data_ = data_;
    borrowed.size_ = size_;
    borrowed.dtype_ = dtype_;
    borrowed.shape_ = shape_;
    return borrowed;
  }
  // Makes this an invalid tensor, and lets go of the elements.
  void Reset() {
    dtype_ = DType::kInvalid;
    owner_.reset();
  }

 private:
  void RequireDType(DType dtype) const;
  void RequireSize(size_t size) const;

  void* data_ = nullptr;
  int64_t size_ = 0;
  DType dtype_ = DType::kInvalid;
  std::shared_ptr<void> owner_;
  Shape shape_;
};

}  // namespace rillet
