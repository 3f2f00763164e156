// What bounds any kernel on this machine, with the instruction set that the kernels use.
#pragma once

#include <cstddef>

namespace rillet::cpu {

// Does a millisecond or so of multiply-adds in registers, and returns how many operations that was.
double MultiplyInRegisters();
// Reads 64-byte aligned floats, and returns how many bytes that was.
double ReadMemory(const float* floats, size_t count);

}  // namespace rillet::cpu
