// Planned against measured memory.
#include <algorithm>
#include <cmath>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

/// Either number of bytes may be 0, for unknown.
Html planned_and_measured(const char* memory, int64_t planned, const char* measure,
                          int64_t measured, const Tree& parts) {
  if (planned == 0) return {};
  const auto share = [](int64_t part, int64_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  const int64_t most = std::max(planned, measured);
  std::vector<Row> rows{
      {memory, "", ""},
      {"planned", bar({{"planned", share(planned, most)}}), format_bytes(planned)}};
  if (measured > 0) {
    rows.push_back({measure,
                    bar({{measured > planned ? "excess" : "measured", share(measured, most)}}),
                    fmt::format("{} ({})", format_bytes(measured),
                                format_percent(share(measured, planned), 1))});
  }
  for (const std::string& name : parts.keys()) {
    const int64_t bytes = parts.at(name).integer();
    rows.push_back({styled("span", "part", fmt::format("planned for {}", name)),
                    bar({{"planned thin", share(bytes, most)}}),
                    styled("span", "note", format_bytes(bytes))});
  }
  return styled("div", "bars", table(rows, "llr"));
}

Html memory_of(const Run& run) {
  const RunSummary& summary = run.summary;
  Html memory = planned_and_measured(
      "RAM of the largest rank", summary.planned_host_bytes.value_or(0), "measured peak",
      summary.peak_rss_bytes.value_or(0), summary.planned_host_parts);
  if (const Tree& parts = summary.planned_gpu_parts; !parts.keys().empty()) {
    memory +=
        planned_and_measured("GPU memory", std::llround(sum_of(parts)), "in use on rank 0's card",
                             summary.used_gpu_bytes.value_or(0), parts);
  } else if (summary.gpu && summary.planned_device_bytes) {
    memory += planned_and_measured("GPU memory of rank 0, without reserves",
                                   summary.planned_device_bytes->at(0), "", 0, {});
  }
  return memory;
}

}  // namespace

Html memory_section(const Runs& runs) {
  return cards(runs, "columns", memory_of);
}

}  // namespace convoy::report
