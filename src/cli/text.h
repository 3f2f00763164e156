// Shows text that came from a model or a file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rillet::cli {

bool IsUtf8(std::string_view text);
// Control characters, direction overrides and bytes that are not UTF-8 become escapes like \x1b.
std::string Printable(std::string_view text);
// Printable, and cut short with "..." if it is long.
std::string Excerpt(std::string_view text);

// `line` must be printable already.
void PrintLine(std::string_view line);
// Makes the cells printable, and lines up the columns.
void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");

}  // namespace rillet::cli
