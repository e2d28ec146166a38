// A regression's targets: their metrics, and plots of the predicted against the true values.
#include <algorithm>
#include <cmath>

#include "sections.h"

namespace convoy::report {
namespace {

constexpr size_t most_target_rows = 200;

Html target_table(const std::vector<Tree>& targets) {
  std::vector<Row> rows{{"Target", "samples", "mae", "rmse", "r2"}};
  for (size_t i = 0; i < std::min(targets.size(), most_target_rows); ++i) {
    const Tree& target = targets[i];
    Row& row = rows.emplace_back(
        Row{target.at("name").text(), format_count(target.at("samples").integer())});
    for (const char* metric : {"mae", "rmse", "r2"}) {
      row.emplace_back(format_number(target.real_or(metric, NAN)));
    }
  }
  Html all = styled("div", "long", table(rows, "lr"));
  if (targets.size() <= most_target_rows) return all;
  return all + note(fmt::format("The first {} of {} targets.", most_target_rows, targets.size()));
}

/// Both axes have one range, so perfect predictions lie on the diagonal.
Html scatter_plot(const std::string& name, const Tree& points) {
  constexpr double side = 220;
  constexpr double margin = 4;
  const std::vector<Tree>& truth = points.at("true").items();
  const std::vector<Tree>& predicted = points.at("predicted").items();
  std::vector<double> values;  // Each point's true value, and then its prediction.
  for (size_t i = 0; i < std::min(truth.size(), predicted.size()); ++i) {
    if (predicted[i].is(Tree::Kind::null)) continue;  // It was not finite.
    values.insert(values.end(), {truth[i].real(), predicted[i].real()});
  }
  if (values.empty()) return {};
  const auto range = std::ranges::minmax(values);
  const auto place = [&](double value) {
    const double share =
        range.max > range.min ? (value - range.min) / (range.max - range.min) : 0.5;
    return margin + share * (side - 2 * margin);
  };
  Html marks =
      element("rect", {{"class", "gridline"}, {"width", side}, {"height", side}}) +
      element("line", {{"class", "axis"}, {"x1", 0.0}, {"y1", side}, {"x2", side}, {"y2", 0.0}});
  for (size_t i = 0; i < values.size(); i += 2) {
    marks += element("circle",
                     {{"cx", place(values[i])}, {"cy", side - place(values[i + 1])}, {"r", 2.5}});
  }
  marks +=
      element("text", {{"y", side + 14}}, format_number(range.min)) +
      element("text", {{"class", "end"}, {"x", side}, {"y", side + 14}}, format_number(range.max));
  return styled("figure", "scatter",
                element("figcaption", {}, shortened(name, 30)) +
                    svg(side, side + 18, fmt::format("Predicted against true {}", name), marks));
}

Html targets_in(const Tree& details, const Path& /*file*/) {
  const std::vector<Tree>& targets = details.get("targets").items();
  if (targets.empty()) return {};
  const std::vector<Tree>& points = details.get("points").items();
  Html plots;
  for (size_t i = 0; i < std::min(targets.size(), points.size()); ++i) {
    plots += scatter_plot(targets[i].at("name").text(), points[i]);
  }
  if (plots.empty()) return target_table(targets);
  return target_table(targets) + styled("div", "beside", plots) +
         note("Each dot is a sample, with its true value to the right and its prediction upwards.");
}

}  // namespace

Html targets_section(const Runs& runs) {
  return evaluation_cards(runs, targets_in);
}

}  // namespace convoy::report
