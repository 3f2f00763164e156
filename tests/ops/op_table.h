// The op table as text.
#pragma once

#include <string>

#include "graph/op.h"

namespace rillet {

inline bool IsInternal(const OpDef& op) { return op.name.starts_with("_Rillet"); }

// For example "[1,2]" or "'SAME'".
std::string AttrText(const Attr& attr);

// What docs/ops.md should hold.
std::string OpsPage();

}  // namespace rillet
