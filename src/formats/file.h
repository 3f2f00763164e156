#pragma once

#include <string>

namespace rillet {

// A whole file. Errors name it.
std::string ReadFile(const std::string& path);

}  // namespace rillet
