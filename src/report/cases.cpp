// How a segmentation did on each held-out case: overlays for a few, and a table of all.
#include <algorithm>
#include <cmath>

#include "convoy/run_dir/folder.h"
#include "sections.h"

namespace convoy::report {
namespace {

constexpr size_t most_case_rows = 500;
constexpr size_t most_class_columns = 32;
constexpr size_t longest_class_heading = 18;

std::string format_dice(const Tree& dice) {
  return dice.is(Tree::Kind::null) ? "–" : fmt::format("{:.3f}", dice.real());
}

/// The worst come first.
Html case_table(const Tree& details) {
  std::vector<const Tree*> cases =
      transformed(details.at("cases").items(), [](const Tree& one) { return &one; });
  std::ranges::stable_sort(cases, {},
                           [](const Tree* one) { return one->real_or("dice", INFINITY); });
  const std::vector<Tree>& classes = details.at("classes").items();
  std::vector<Row> rows{{"Case", "Dice"}};
  for (size_t c = 1; c < std::min(classes.size(), most_class_columns + 1); ++c) {
    rows[0].emplace_back(shortened(classes[c].at("name").text(), longest_class_heading));
  }
  for (size_t i = 0; i < std::min(cases.size(), most_case_rows); ++i) {
    Row row{cases[i]->at("name").text(), format_dice(cases[i]->get("dice"))};
    for (const Tree& dice : cases[i]->at("classes").items()) row.emplace_back(format_dice(dice));
    row.resize(rows[0].size());
    rows.push_back(std::move(row));
  }
  return styled("div", "long", table(rows, "lr")) +
         note(fmt::format("The worst {} of {}. A dash marks a class that is in neither mask.",
                          rows.size() - 1, count_of(std::ssize(cases), "case")));
}

Html overlays_figure(const RunFolder& folder, const Tree& details) {
  const Path file = folder.grid_path(details.at("step").integer());
  if (!details.has("overlays") || !std::filesystem::exists(file)) return {};
  const std::string names = join(transformed(details.at("overlays").items(), &Tree::text));
  return styled(
      "figure", "overlays",
      embedded_png(file, "overlays of the true and the predicted masks") +
          note(fmt::format("From the left: the image, its true mask and the prediction. From the "
                           "top: {}. A volume shows its most labelled slice.",
                           names)));
}

Html cases_in(const Tree& details, const Path& file) {
  if (details.get("cases").items().empty()) return {};
  return styled("div", "beside",
                overlays_figure(RunFolder(file.parent_path()), details) +
                    styled("div", "stack", case_table(details)));
}

}  // namespace

Html cases_section(const Runs& runs) {
  return evaluation_cards(runs, cases_in);
}

}  // namespace convoy::report
