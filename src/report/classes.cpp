// The confusion matrix, and each class's metrics.
#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/units.h"
#include "convoy/run_dir/folder.h"
#include "sections.h"

namespace convoy::report {
namespace {

constexpr size_t most_classes_with_counts = 20;
constexpr size_t most_classes_with_names = 64;
constexpr size_t most_class_rows = 1000;
constexpr size_t most_mistakes = 5;
constexpr size_t longest_class_label = 18;

class Confusion {
 public:
  Confusion(const Tree& details, const Path& file) : rows_(details.at("confusion").items()) {
    for (const Tree& one : details.at("classes").items()) names_.push_back(one.at("name").text());
    const auto is_whole = [&](const Tree& row) { return row.items().size() == size(); };
    if (rows_.size() != size() || !std::ranges::all_of(rows_, is_whole)) {
      throw InputError(
          "{}: the confusion matrix is not {} by {}, as its classes are; remove the file", file,
          size(), size());
    }
    for (const Tree& row : rows_) {
      int64_t& total = totals_.emplace_back(0);
      for (const Tree& cell : row.items()) total += cell.integer();
    }
    const auto classes = static_cast<double>(size());
    cell_ = std::clamp(std::floor(600 / classes), 3.0, 40.0);
    if (size() <= most_classes_with_names) cell_ = std::max(cell_, 12.0);
  }

  Html draw() const {
    const double side = cell_ * static_cast<double>(size());
    const double margin = 26 + label_width();
    Html drawing = element("rect", {{"class", "frame"}, {"width", side}, {"height", side}});
    for (size_t row = 0; row < size(); ++row) {
      for (size_t column = 0; column < size(); ++column) drawing += draw_cell(row, column);
      drawing += draw_labels(row);
    }
    drawing += element("text", {{"class", "middle title"}, {"x", side / 2}, {"y", 14 - margin}},
                       "predicted class");
    const Attributes upright{{"class", "middle title"},
                             {"transform", "rotate(-90)"},
                             {"x", -side / 2},
                             {"y", 14 - margin}};
    drawing += element("text", upright, "true class");
    return svg(
        margin + side + 1, margin + side + 1, "confusion matrix",
        element("g", {{"transform", fmt::format("translate({},{})", margin, margin)}}, drawing));
  }

  Html commonest_mistakes() const {
    std::vector<std::pair<size_t, size_t>> cells;
    for (size_t row = 0; row < size(); ++row) {
      for (size_t column = 0; column < size(); ++column) {
        if (row != column && count(row, column) > 0) cells.emplace_back(row, column);
      }
    }
    if (cells.empty()) return {};
    std::stable_sort(cells.begin(), cells.end(), [&](const auto& a, const auto& b) {
      return count(a.first, a.second) > count(b.first, b.second);
    });
    cells.resize(std::min(cells.size(), most_mistakes));
    std::vector<Row> rows{{"True class", "Mistaken for", "Count", "Share"}};
    for (const auto& [row, column] : cells) {
      rows.push_back({names_[row], names_[column], format_count(count(row, column)),
                      format_percent(share(row, column), 1)});
    }
    return table(rows, "llr");
  }

 private:
  size_t size() const { return names_.size(); }
  int64_t count(size_t row, size_t column) const { return rows_[row].items()[column].integer(); }

  double share(size_t row, size_t column) const {
    return static_cast<double>(count(row, column)) / static_cast<double>(totals_[row]);
  }

  /// Among many classes, every tenth has its number.
  std::string label(size_t index) const {
    if (size() <= most_classes_with_names) return shortened(names_[index], longest_class_label);
    return index % 10 == 0 ? fmt::to_string(index) : "";
  }

  double label_width() const {
    size_t longest = 0;
    for (size_t i = 0; i < size(); ++i) longest = std::max(longest, label(i).size());
    return 7 * static_cast<double>(std::min(longest, longest_class_label + 6));
  }

  Html draw_labels(size_t index) const {
    if (label(index).empty()) return {};
    const double middle = cell_ * (static_cast<double>(index) + 0.5) + 4;
    const Html text = Html(label(index)) + element("title", {}, names_[index]);
    return element("text", {{"class", "end"}, {"x", -5}, {"y", middle}}, text) +
           element("text", {{"transform", "rotate(-90)"}, {"x", 5}, {"y", middle}}, text);
  }

  /// What fits in a cell.
  static std::string short_count(int64_t count) {
    if (count < 10'000) return fmt::to_string(count);
    if (count < 10'000'000) return fmt::format("{}k", count / 1000);
    return count < 10'000'000'000 ? fmt::format("{}M", count / 1'000'000)
                                  : fmt::format("{}G", count / 1'000'000'000);
  }

  Html draw_cell(size_t row, size_t column) const {
    if (count(row, column) <= 0) return {};
    const double x = cell_ * static_cast<double>(column);
    const double y = cell_ * static_cast<double>(row);
    const double shade = std::sqrt(share(row, column));  // so that rare mistakes still show
    Html tip;
    if (size() <= most_classes_with_names) {
      tip = element(
          "title", {},
          fmt::format("{} taken for {}: {} ({})", names_[row], names_[column],
                      format_count(count(row, column)), format_percent(share(row, column), 1)));
    }
    Html cell = element(
        "rect", {{"x", x}, {"y", y}, {"width", cell_}, {"height", cell_}, {"opacity", shade}}, tip);
    if (size() > most_classes_with_counts) return cell;
    return cell + element("text",
                          {{"class", shade > 0.6 ? "count on-dark" : "count"},
                           {"x", x + cell_ / 2},
                           {"y", y + cell_ / 2 + 4}},
                          short_count(count(row, column)));
  }

  const std::vector<Tree>& rows_;
  std::vector<std::string> names_;
  std::vector<int64_t> totals_;
  double cell_;  // its side, in pixels
};

/// It has whichever metrics the task gives its classes.
Html class_table(const std::vector<Tree>& classes) {
  std::vector<std::string> metrics = classes[0].keys();
  std::erase(metrics, "name");
  std::vector<Row> rows{{"Class"}};
  rows[0].insert(rows[0].end(), metrics.begin(), metrics.end());
  for (size_t i = 0; i < std::min(classes.size(), most_class_rows); ++i) {
    Row& row = rows.emplace_back(Row{classes[i].at("name").text()});
    for (const std::string& metric : metrics) {
      const Tree& value = classes[i].get(metric);
      row.emplace_back(value.is(Tree::Kind::integer) ? format_count(value.integer())
                       : value.is(Tree::Kind::null)  ? "–"
                                                     : fmt::format("{:.3f}", value.real()));
    }
  }
  Html all = styled("div", "long", table(rows, "lr"));
  if (classes.size() <= most_class_rows) return all;
  return all + note(fmt::format("The first {} of {} classes.", most_class_rows, classes.size()));
}

Html classes_in(const Tree& details, const Path& file) {
  if (details.get("classes").items().empty()) return {};
  Html picture;
  Html tables = class_table(details.at("classes").items());
  if (!details.get("confusion").items().empty()) {
    const Confusion confusion(details, file);
    picture =
        styled("figure", "confusion",
               confusion.draw() + note("The darker a cell, the larger its share of its row."));
    tables += confusion.commonest_mistakes();
  }
  return styled("div", "beside", picture + styled("div", "stack", tables));
}

}  // namespace

Html classes_section(const Runs& runs) {
  return evaluation_cards(runs, classes_in);
}

}  // namespace convoy::report
