#pragma once

#include <memory>
#include <string_view>

#include "rillet/tensor.h"

namespace rillet {

// What an element of a resource tensor (a variable, a table) or of a variant tensor (a list, an
// optional) points to. Resources are shared and lock for themselves. Variants are values: change
// one only while holding its sole reference.
class Object {
 public:
  virtual ~Object() = default;
};

using Handle = std::shared_ptr<Object>;

// A scalar of dtype resource or variant.
Tensor HandleTensor(DType dtype, Handle object);

// The first element of a resource or variant tensor.
const Handle& HandleOf(const Tensor& tensor);

[[noreturn]] void FailWrongObject(std::string_view expected);

// The object that `tensor` points to. T names itself for errors in `kKind`, such as "a variable".
template <class T>
T& ObjectOf(const Tensor& tensor) {
  auto* object = dynamic_cast<T*>(HandleOf(tensor).get());
  if (object == nullptr) FailWrongObject(T::kKind);
  return *object;
}

}  // namespace rillet
