#include <cstdio>

#include "base/error.h"
#include "cli/buffer_table.h"
#include "cli/commands.h"
#include "formats/file.h"

namespace rillet::cli {

void Pack(const std::string& path, double seconds) {
  const std::string text = ReadFile(path);
  BufferTable table;
  OffsetPlan plan;
  try {
    table = ReadBufferTable(text);
    plan = PlanOffsets(table.buffers, std::chrono::duration<double>(seconds));
  } catch (const Error&) {
    RethrowWithContext(path);
  }
  for (size_t row = 0; row < table.rows.size(); ++row) {
    table.rows[row].push_back(row == 0 ? "offset" : absl::StrCat(plan.offsets[row - 1]));
    std::fputs(CsvLine(table.rows[row]).c_str(), stdout);
  }
  std::fflush(stdout);
  const std::string summary = absl::StrCat("height ", plan.height, "; at most ", plan.live_bytes,
                                           " bytes are live at once\n");
  std::fputs(summary.c_str(), stderr);
}

}  // namespace rillet::cli
