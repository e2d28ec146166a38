// Planned against measured memory.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

std::string bytes_text(double bytes) {
  return format_bytes(static_cast<int64_t>(bytes));
}

/// Either figure may be 0, for unknown.
Html planned_and_measured(const char* memory, double planned, const char* measure, double measured,
                          const Tree& parts) {
  if (planned == 0) return {};
  const double most = std::max(planned, measured);
  std::vector<Row> rows{{memory, "", ""},
                        {"planned", bar({{"planned", planned / most}}), bytes_text(planned)}};
  if (measured > 0) {
    rows.push_back(
        {measure, bar({{measured > planned ? "excess" : "measured", measured / most}}),
         fmt::format("{} ({})", bytes_text(measured), format_share(measured / planned))});
  }
  for (const std::string& name : parts.keys()) {
    const double bytes = parts.at(name).real();
    rows.push_back({styled("span", "part", fmt::format("planned for {}", name)),
                    bar({{"planned thin", bytes / most}}),
                    styled("span", "note", bytes_text(bytes))});
  }
  return styled("div", "bars", table(rows, "llr"));
}

Html memory_of(const Run& run) {
  const Tree& summary = run.summary;
  Html memory = planned_and_measured(
      "RAM of the largest rank", summary.real_or("planned_host_bytes", 0), "measured peak",
      summary.real_or("peak_rss_bytes", 0), summary.get("planned_host_parts"));
  if (const Tree& parts = summary.get("planned_gpu_parts"); !parts.keys().empty()) {
    memory += planned_and_measured("GPU memory", sum_of(parts), "in use on rank 0's card",
                                   summary.real_or("used_gpu_bytes", 0), parts);
  } else if (summary.has("gpu") && summary.has("planned_device_bytes")) {
    memory +=
        planned_and_measured("GPU memory of rank 0, without reserves",
                             summary.at("planned_device_bytes").items().at(0).real(), "", 0, {});
  }
  return memory;
}

}  // namespace

Html memory_section(const Runs& runs) {
  return cards(runs, "columns", memory_of);
}

}  // namespace convoy::report
