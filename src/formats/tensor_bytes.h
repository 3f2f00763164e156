// The elements of plain tensors, as files hold them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "rillet/tensor.h"

namespace rillet {

inline std::string_view BytesOf(const Tensor& tensor) {
  return {tensor.data<char>(), tensor.bytes()};
}

// Call it on bytes from outside: a bool that is neither 0 nor 1 is undefined behaviour.
inline void NormalizeBools(Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (uint8_t& byte : std::span(tensor.data<uint8_t>(), tensor.size())) byte = byte != 0;
}

// The same for a caller's bools, which are copied if they need a change.
inline Tensor WithNormalBools(Tensor tensor) {
  uint8_t bits = 0;
  for (const uint8_t byte : std::span(tensor.data<uint8_t>(), tensor.size())) bits |= byte;
  if (bits <= 1) return tensor;
  tensor = tensor.Clone();
  NormalizeBools(tensor);
  return tensor;
}

// Reverses the bytes of each number, and of each half of a complex one.
inline void SwapByteOrder(Tensor& tensor) {
  const bool complex = tensor.dtype() == DType::kComplex64 || tensor.dtype() == DType::kComplex128;
  const size_t width = DTypeSize(tensor.dtype()) / (complex ? 2 : 1);
  const size_t bytes = tensor.bytes();
  for (size_t at = 0; at < bytes; at += width) {
    std::reverse(tensor.data() + at, tensor.data() + at + width);
  }
}

}  // namespace rillet
