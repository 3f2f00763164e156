#pragma once

#include <string_view>

namespace rillet {

// The `shared_name` that TensorFlow gives every resource that is not to be shared.
inline constexpr std::string_view kAnonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

// What a VarHandleOp of that name becomes. It makes a new variable each time that it runs.
inline constexpr const char* kNewVariableOp = "_RilletNewVariable";

}  // namespace rillet
