// The order of the passes.
#pragma once

#include <string_view>

#include "compiler/driver.h"

namespace rillet {

// Fuses a graph whose feeds' sizes are symbols. Returns whether it is finished; if not, knowing the
// sizes may allow more.
bool FuseSymbolically(Graph& graph, const Driver& driver);

// For a graph whose feeds' sizes are known. It finishes fusing, unless that is `fused` already.
void Schedule(Graph& graph, const Driver& driver, bool fused);

// An error, which lists the names, unless a pass has this one; or a pass that is `optional`.
void RequirePassName(std::string_view name, bool optional);

}  // namespace rillet
