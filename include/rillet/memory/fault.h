#pragma once

#include "rillet/export.h"

namespace rillet {

// Told of a double or foreign free, or a damaged guard band. The allocator is left sound and holds
// no lock, so a handler may return, abort or throw.
using MemoryFaultHandler = void (*)(const char* message);

// Sets the process's handler and returns the one before. Null means the default, which prints the
// message to standard error and returns.
RILLET_API MemoryFaultHandler SetMemoryFaultHandler(MemoryFaultHandler handler);
RILLET_API MemoryFaultHandler GetMemoryFaultHandler();

}  // namespace rillet
