// Objects that hold tensors.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "tensor/object.h"
#include "tensor/reservation.h"

namespace rillet {

inline constexpr int64_t kMaxContainerSize = int64_t{1} << 24;

// Containers may nest to any depth: destroying one does not recurse.
class Container : public Object {
 public:
  Container() = default;
  Container(const Container&) = default;
  Container& operator=(const Container&) = delete;
  ~Container() override;

  int64_t size() const { return std::ssize(items); }
  // New items are unset. A negative size, or one above the limit, is an error.
  void Resize(int64_t size);
  void Push(Tensor item);
  // Greater for those made later. A copy has its original's.
  uint64_t birth() const { return birth_; }

  // For `items`, and before it, so that a copy counts them before it makes them.
  Reservation room;
  // Each owns its elements, or is invalid because it was never set.
  std::vector<Tensor> items;

 private:
  static uint64_t NextBirth();

  uint64_t birth_ = NextBirth();
};

class TensorList final : public Container {
 public:
  static constexpr std::string_view kKind = "a list";

  TensorList(DType dtype, const PartialShape& element_shape, int64_t max_size = -1)
      : dtype(dtype), element_shape(element_shape), max_size(max_size) {}

  DType dtype;
  // Every item is compatible with it.
  PartialShape element_shape;
  // Negative if pushing has no limit.
  int64_t max_size;
};

class Optional final : public Container {
 public:
  static constexpr std::string_view kKind = "an optional";

  bool has_value = false;
};

// A copy of a list or optional that shares its items; else null. A walk that recurses passes its
// `depth`, which is refused above a limit.
std::shared_ptr<Container> CopyVariant(const Handle& variant, int depth);

// Zeros; for a variant tensor, lists and optionals of the same structure that hold zeros.
Tensor ZerosLike(const Tensor& tensor);

}  // namespace rillet
