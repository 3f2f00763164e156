#pragma once

#include <string_view>

#include "base/error.h"
#include "graph/attr.h"

namespace rillet {

// Marks a node one of whose attributes could not be read, and holds the reason. That is an error
// only if a request reaches the node.
inline constexpr std::string_view kUnreadableAttr = "_rillet_unreadable";
// Beside it, if the attribute is sound but holds what Rillet lacks.
inline constexpr std::string_view kUnsupportedAttr = "_rillet_unsupported";

inline void RequireReadable(const Attrs& attrs) {
  if (const Attr* reason = attrs.Find(kUnreadableAttr)) {
    Throw(attrs.Find(kUnsupportedAttr) != nullptr ? Code::kUnimplemented : Code::kInvalidArgument,
          reason->AsString());
  }
}

}  // namespace rillet
