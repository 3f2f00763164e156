// The CSV file that `rillet pack` reads and prints.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rillet/memory/offset_planner.h"

namespace rillet::cli {

struct BufferTable {
  // The header, and then a row for each buffer. Any `offset` column has been dropped.
  std::vector<std::vector<std::string>> rows;
  std::vector<BufferLife> buffers;
};

// Finds the header that names id, lower, upper and size, in any order and with any usual
// separator. Errors name the line.
BufferTable ReadBufferTable(std::string_view text);

// One line of comma-separated values, with its newline.
std::string CsvLine(const std::vector<std::string>& cells);

}  // namespace rillet::cli
