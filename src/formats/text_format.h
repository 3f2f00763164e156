#pragma once

#include <string>
#include <string_view>

namespace rillet {

// The binary form of `text`, which is a `message` of the schema (such as "Graph") in protobuf's
// text format. Fields that the schema lacks are dropped. Errors give the line and column.
std::string TextToBinary(std::string_view text, std::string_view message);

}  // namespace rillet
