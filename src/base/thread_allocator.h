#pragma once

namespace rillet {

class Allocator;

// What ScopedDefaultAllocator sets. It is kept in this layer so that a pool's workers can take on
// that of the thread whose loop they serve.
inline constinit thread_local Allocator* thread_allocator = nullptr;

}  // namespace rillet
