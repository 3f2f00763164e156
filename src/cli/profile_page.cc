#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "cli/profile_report.h"
#include "cli/text.h"

namespace rillet::cli {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width">
<style>
:root { color-scheme: light dark }
body { font: 14px system-ui, sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: 2px 8px; text-align: left; white-space: pre; border-bottom: 1px solid #8883 }
tr > :nth-child(-n+5) { text-align: right }
tr > :last-child { width: 100%; white-space: pre-wrap; overflow-wrap: anywhere }
tr { background: linear-gradient(#39d5, #39d5) 0 / var(--bar, 0%) no-repeat }
svg { width: 100%; height: 320px; background: #8881 }
rect { fill: #39d9; stroke: #17b; stroke-width: .5; vector-effect: non-scaling-stroke }
rect:hover { fill: #e70 }
</style>
)";

// Only ever placed between tags.
std::string Escape(std::string_view text) {
  return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

// Each row is shaded in proportion to its time.
void AppendTable(std::string& page, const Table& table, const std::vector<ProfileRow>& rows) {
  double longest = 0;
  for (const ProfileRow& row : rows) longest = std::max(longest, row.seconds);
  page += "<table>\n<tr>";
  for (const std::string& title : table[0]) absl::StrAppend(&page, "<th>", title);
  for (size_t i = 0; i < rows.size(); ++i) {
    absl::StrAppendFormat(&page, "\n<tr style=\"--bar: %.1f%%\">",
                          longest > 0 ? 100 * rows[i].seconds / longest : 0);
    for (const std::string& cell : table[i + 1]) absl::StrAppend(&page, "<td>", Escape(cell));
  }
  page += "\n</table>\n";
}

void AppendArena(std::string& page, const std::vector<Profile::Buffer>& buffers) {
  if (buffers.empty()) {
    page += "<p>The outermost plan keeps no value in an arena.\n";
    return;
  }
  int64_t steps = 0;
  int64_t height = 0;
  for (const auto& [life, offset, name] : buffers) {
    steps = std::max(steps, life.upper);
    height = std::max(height, offset + life.size);
  }
  // Browsers lose precision on coordinates as large as offsets.
  constexpr double kSide = 1000;
  const auto x = [&](int64_t step) {
    return kSide * static_cast<double>(step) / static_cast<double>(steps);
  };
  const auto y = [&](int64_t bytes) {
    return kSide * static_cast<double>(bytes) / static_cast<double>(height);
  };
  absl::StrAppend(&page, "<p>", buffers.size(), " buffers in ",
                  ShowBytes(static_cast<double>(height)),
                  ". Steps go from left to right, and offsets upwards. Point at a buffer for its "
                  "node.</p>\n<svg viewBox=\"0 0 ",
                  kSide, " ", kSide, "\" preserveAspectRatio=\"none\">\n");
  for (const auto& [life, offset, name] : buffers) {
    absl::StrAppendFormat(
        &page, "<rect x=\"%g\" y=\"%g\" width=\"%g\" height=\"%g\"><title>%s: %s</title></rect>\n",
        x(life.lower), y(height - offset - life.size), x(life.upper - life.lower), y(life.size),
        Escape(name), ShowBytes(static_cast<double>(life.size)));
  }
  page += "</svg>\n";
}

}  // namespace

std::string ProfilePage(const std::string& title, const Profile& profile,
                        const ProfileReport& report) {
  std::string page = absl::StrCat(kHead, "<title>", Escape(title), "</title>\n<h1>", Escape(title),
                                  "</h1>\n<p>", ProfileSummary(report), ".\n<h2>Time by op</h2>\n");
  AppendTable(page, OpTable(report), report.ops);
  page += "<h2>The arena</h2>\n";
  AppendArena(page, profile.buffers());
  page += "<h2>Steps</h2>\n";
  AppendTable(page, StepTable(report), report.steps);
  return page;
}

}  // namespace rillet::cli
