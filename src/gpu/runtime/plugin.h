#pragma once

#include <string>

#include "gpu/abi/backend.h"

namespace rillet::gpu {

// RILLET_GPU_PLUGIN, or else librillet_cuda.so beside the file that holds this code or in ../lib
// from there. UNAVAILABLE if it is in neither.
std::string FindPlugin();

// UNAVAILABLE, saying what is missing, unless the plug-in, its libraries and a driver all load.
Backend& LoadPlugin(const std::string& path);

}  // namespace rillet::gpu
