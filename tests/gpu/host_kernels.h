// A GPU backend's operations, on the host. Where the plug-in has a kernel of its own, these call
// the same arithmetic and indexing; where it calls a library, they are plain loops over doubles.
#pragma once

#include <functional>

#include "gpu/abi/operations.h"

namespace rillet::gpu {

// Takes weights that are not packed. It is empty if the description is not supported.
using HostKernel = std::function<void(const void* const* inputs, void* output)>;

HostKernel OnHost(const Convolution& what);
HostKernel OnHost(const Pooling& what);
HostKernel OnHost(const BatchNorm& what);
HostKernel OnHost(const Product& what);
HostKernel OnHost(const Attention& what);
HostKernel OnHost(const Reduction& what);
HostKernel OnHost(const Softmax& what);
HostKernel OnHost(const LayerNorm& what);
HostKernel OnHost(const Elementwise& what);
HostKernel OnHost(const Fill& what);
HostKernel OnHost(const StridedCopy& what);
HostKernel OnHost(const Gather& what);

// How many pointers a launch takes.
inline int InputCount(const Convolution&) { return 4; }
inline int InputCount(const Pooling&) { return 1; }
inline int InputCount(const BatchNorm&) { return 5; }
inline int InputCount(const Product&) { return 4; }
inline int InputCount(const Attention&) { return 4; }
inline int InputCount(const Reduction&) { return 1; }
inline int InputCount(const Softmax&) { return 1; }
inline int InputCount(const LayerNorm&) { return 3; }
inline int InputCount(const Elementwise& what) { return what.input_count; }
inline int InputCount(const Fill&) { return 0; }
inline int InputCount(const StridedCopy&) { return 1; }
inline int InputCount(const Gather&) { return 3; }

}  // namespace rillet::gpu
