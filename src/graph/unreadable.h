#pragma once

#include <string_view>

namespace rillet {

// Marks a node one of whose attributes could not be read, and holds the reason. That is an error
// only if a request reaches the node.
inline constexpr std::string_view kUnreadableAttr = "_rillet_unreadable";

}  // namespace rillet
