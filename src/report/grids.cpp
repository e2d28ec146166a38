// Sample grids, as pictures within the page.
#include <algorithm>

#include "convoy/base/base64.h"
#include "convoy/base/text.h"
#include "convoy/run_dir/folder.h"
#include "sections.h"

namespace convoy::report {
namespace {

constexpr size_t most_grids_of_a_run = 6;
constexpr uintmax_t grid_bytes_of_a_page = 16 << 20;

Html grid_figure(const RunFolder& folder, int64_t step) {
  const std::string caption = fmt::format("step {}", format_count(step));
  return element("figure", {},
                 embedded_png(folder.grid_path(step), fmt::format("samples at {}", caption)) +
                     element("figcaption", {}, caption));
}

/// Evenly spaced, and always with the newest.
Html grids_of(const Run& run, uintmax_t bytes) {
  const RunFolder folder(run.run);
  std::vector<int64_t> steps = folder.grid_steps();
  // Later ones are of work that was lost.
  std::erase_if(steps, [&](int64_t step) { return step > run.last_step; });
  if (steps.empty()) return {};
  const uintmax_t each = std::max<uintmax_t>(file_size(folder.grid_path(steps.back())), 1);
  const size_t count =
      std::clamp<size_t>(bytes / each, 1, std::min(steps.size(), most_grids_of_a_run));
  const size_t last = steps.size() - 1;
  Html figures;
  for (size_t i = 0; i < count; ++i) {
    figures += grid_figure(folder, steps[count == 1 ? last : i * last / (count - 1)]);
  }
  Html grids = styled("div", "grids", figures);
  if (count == steps.size()) return grids;
  return grids + note(fmt::format("{} of the {} grids in {}.", count, steps.size(),
                                  folder.path() / "samples"));
}

}  // namespace

Html embedded_png(const Path& file, const std::string& description) {
  return void_element("img", {{"alt", description},
                              {"src", "data:image/png;base64," + to_base64(read_file(file))}});
}

Html samples_section(const Runs& runs) {
  return cards(runs, "stack",
               [&](const Run& run) { return grids_of(run, grid_bytes_of_a_page / runs.size()); });
}

}  // namespace convoy::report
