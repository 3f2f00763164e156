// Turns a function of one element from each input into an op. A dtype costs one contiguous loop:
// broadcasting, threads and the float32 vector kernels are shared code.
#pragma once

#include <span>
#include <type_traits>
#include <utility>

#include "cpu/elementwise/vector_math.h"
#include "ops/math/broadcast.h"
#include "ops/math/scalar_math.h"  // IWYU pragma: export
#include "ops/op_support.h"        // IWYU pragma: export

namespace rillet {

// The traits of a map whose output has its inputs' dtype, and of one whose output has another.
inline constexpr unsigned kMaps = kElementwise | kPartialShapes | kWidensHalf;
inline constexpr unsigned kMapsInPlace = kMaps | kInPlace;

inline constexpr const char* kUnarySignature = "x: T -> y: T";
inline constexpr const char* kBinarySignature = "x: T, y: T -> z: T";

// `size` consecutive elements of each operand.
struct Block {
  std::array<const void*, kMaxOperands> in;
  void* out;
  size_t size;
  float parameter;
};

struct Loop {
  void (*run)(const Block&);
  DType output;
  // Rough cycles for each element.
  double cost = 1;
  // The op's float attribute, if it has one.
  float parameter = 0;
};

// Sets the output's shape, to which the inputs broadcast when seen with the shapes `operands`.
Kernel Map(PrepareContext& c, std::span<const Shape> operands, const Loop& loop);
Kernel MapFloats(PrepareContext& c, std::span<const Shape> operands, cpu::BinaryOp op);
// The inputs keep their own shapes. If the op has a float32 vector kernel, that replaces `loop`.
Kernel Map(PrepareContext& c, const Loop& loop);

// The integer dtype that holds a quantised one; any other is its own.
DType StorageType(DType dtype);

namespace internal {

template <auto kFunction, class T, class... Rest>
auto Apply([[maybe_unused]] float parameter, const T& x, const Rest&... rest) {
  if constexpr (!std::is_invocable_v<decltype(kFunction), T, Rest...>) {
    return kFunction(x, rest..., parameter);
  } else if constexpr (std::is_same_v<decltype(kFunction(x, rest...)), int>) {
    // Arithmetic on small integers gives int.
    return static_cast<T>(kFunction(x, rest...));
  } else {
    return kFunction(x, rest...);
  }
}

template <auto kFunction, class Out, class... In, size_t... kOperands>
void ApplyToBlock(Block block, std::index_sequence<kOperands...>) {
  for (size_t i = 0; i < block.size; ++i) {
    static_cast<Out*>(block.out)[i] =
        Apply<kFunction>(block.parameter, static_cast<const In*>(block.in[kOperands])[i]...);
  }
}

}  // namespace internal

// `kFunction` takes one element of each type in In, and then the loop's parameter if it wants it.
template <auto kFunction, class... In>
Loop LoopOf(double cost = 1) {
  using Out = decltype(internal::Apply<kFunction>(0, std::declval<In>()...));
  const auto run = [](const Block& block) {
    internal::ApplyToBlock<kFunction, Out, In...>(block, std::index_sequence_for<In...>());
  };
  return {run, kDTypeOf<Out>, cost};
}

template <class List, auto kFunction>
Loop UnaryLoop(DType dtype, double cost = 1) {
  return Dispatch<List>(dtype, [cost]<class T>() { return LoopOf<kFunction, T>(cost); });
}

template <class List, auto kFunction>
Loop BinaryLoop(DType dtype, double cost = 1) {
  return Dispatch<List>(dtype, [cost]<class T>() { return LoopOf<kFunction, T, T>(cost); });
}

// Prepare functions, for the op table.
template <class List, auto kFunction, int kCost = 1>
Kernel Unary(PrepareContext& c) {
  return Map(c, UnaryLoop<List, kFunction>(c.dtype(0), kCost));
}

template <class List, auto kFunction, int kCost = 1>
Kernel Binary(PrepareContext& c) {
  return Map(c, BinaryLoop<List, kFunction>(c.dtype(0), kCost));
}

// The cost of a call into the C library's mathematics.
inline constexpr int kLibraryCost = 40;

}  // namespace rillet
