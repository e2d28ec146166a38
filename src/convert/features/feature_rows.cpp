#include "feature_rows.h"

#include <algorithm>
#include <cstring>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/io/text/unicode.h"
#include "labels/numbers.h"

namespace convoy {
namespace {

class FeatureRows final : public Reader {
 public:
  FeatureRows(const NamedTable& table, const Columns& columns,
              const std::vector<FeatureColumn>& features, bool as_signals)
      : Reader(table.name), width_(std::ssize(feature_names(features))) {
    const TableLayout& layout = table.layout;
    numbers_shape = as_signals ? Shape{width_, 1} : Shape{width_};
    values_.resize(checked_mul(width_, std::ssize(layout.rows)));
    const std::string file(base_name(table.name));
    for (const Record& row : layout.rows) {
      lines_.push_back(row.line);
      const std::string_view id = row.cell(layout.file);
      row_names.push_back(id.empty() ? fmt::format("{}:{}", file, row.line) : std::string(id));
    }
    int64_t first = 0;
    for (size_t i = 0; i < features.size(); first += features[i++].width()) {
      if (const auto& categories = features[i].categories) {
        encode_categories(layout, columns[i], *categories, first);
      } else {
        encode_numbers(layout, columns[i], first);
      }
    }
    if (missing_.empty()) return;
    log_info("{}: some features are missing, and will count as the job's `mean` for them: {}",
             source_, join_first(missing_));
  }

  std::string fetch(int64_t /*row*/) override { return ""; }

  Image decode(int64_t row, std::string_view /*fetched*/, int64_t /*size*/) const override {
    if (const auto flaw = flaws_.find(row); flaw != flaws_.end()) throw InputError(flaw->second);
    Image image(format_of_shape(numbers_shape, DType::f32));
    image.is_measurement = true;
    std::memcpy(image.bytes.data(), &values_[row * width_], image.bytes.size());
    return image;
  }

  std::string name_of(int64_t row) const override {
    return fmt::format("{}:{}", source_, lines_[row]);
  }

 private:
  void encode_numbers(const TableLayout& table, size_t column, int64_t feature) {
    const bool is_signal = numbers_shape.size() == 2;
    int64_t missing = 0;
    for (int64_t row = 0; row < std::ssize(table.rows); ++row) {
      const std::string_view cell = table.rows[row].cell(column);
      const std::optional<double> number = plain_number(cell, table.has_decimal_comma);
      if (!number) {
        flaws_.emplace(row, fmt::format("column {} has '{}', which is not a plain number ({}; if "
                                        "the column is no feature, convert with --drop-column)",
                                        table.column_name(column), cell, fix_for_number(cell)));
      } else if (std::isnan(*number) && is_signal) {
        flaws_.emplace(row, fmt::format("column {} has no value, and a signal can have no gaps",
                                        table.column_name(column)));
      } else {
        missing += std::isnan(*number) ? 1 : 0;
        values_[row * width_ + feature] = static_cast<float>(*number);
      }
    }
    if (missing > 0) missing_.push_back(fmt::format("{} of {}", missing, table.title_of(column)));
  }

  void encode_categories(const TableLayout& table, size_t column,
                         const std::vector<std::string>& categories, int64_t first_feature) {
    // A spreadsheet saves "True" as "TRUE".
    std::map<std::string, int64_t> places;
    for (int64_t i = 0; i < std::ssize(categories); ++i) places[categories[i]] = i;
    for (int64_t i = 0; i < std::ssize(categories); ++i)
      places.emplace(plain_spelling(categories[i]), i);
    std::set<std::string> unknown;
    for (int64_t row = 0; row < std::ssize(table.rows); ++row) {
      const std::string cell = normal_form(table.value(table.rows[row], column));
      auto place = places.find(cell);
      if (place == places.end()) place = places.find(plain_spelling(cell));
      if (place != places.end()) values_[row * width_ + first_feature + place->second] = 1;
      if (place == places.end() && !cell.empty()) unknown.insert(cell);
    }
    if (unknown.empty()) return;
    log_warning("{}: column {} has values that the training rows lack, which count as missing: {}",
                source_, table.column_name(column), join_first({unknown.begin(), unknown.end()}));
  }

  int64_t width_;
  std::vector<float> values_;
  std::vector<int64_t> lines_;
  std::map<int64_t, std::string> flaws_;  // The first of each row that has any.
  std::vector<std::string> missing_;      // "3 of age"
};

}  // namespace

Columns match_features(const TableLayout& table, const std::vector<FeatureColumn>& features) {
  size_t width = table.headings.cells.size();
  for (const Record& row : table.rows) width = std::max(width, row.cells.size());
  std::map<std::string, Columns> by_title;
  std::map<std::string, Columns> by_folded_title;
  for (size_t column = 0; column < width; ++column) {
    by_title[table.title_of(column)].push_back(column);
    by_folded_title[folded_form(table.title_of(column))].push_back(column);
  }
  Columns columns;
  std::vector<std::string> lacking;
  for (const FeatureColumn& feature : features) {
    const Columns& found = by_title.contains(feature.name)
                               ? by_title[feature.name]
                               : by_folded_title[folded_form(feature.name)];
    if (found.size() > 1) {
      throw InputError("the columns {} have the same heading; keep one", table.column_names(found));
    }
    if (found.empty()) lacking.push_back(feature.name);
    append(columns, found);
  }
  if (lacking.empty()) return columns;
  throw InputError("it lacks {} that the training table has: {}",
                   count_of(std::ssize(lacking), "column"), join_first(lacking, ", ", 20));
}

std::unique_ptr<Reader> open_feature_rows(const NamedTable& table, const Columns& columns,
                                          const std::vector<FeatureColumn>& features,
                                          bool as_signals) {
  Columns numeric;
  for (size_t i = 0; i < features.size(); ++i) {
    if (!features[i].categories) numeric.push_back(columns[i]);
    if (!as_signals || !features[i].categories) continue;
    throw InputError("column {} holds text, but a signal is all numbers; give --drop-column {}",
                     table.layout.column_name(columns[i]), columns[i] + 1);
  }
  require_no_thousands(table.layout, numeric);
  return std::make_unique<FeatureRows>(table, columns, features, as_signals);
}

}  // namespace convoy
