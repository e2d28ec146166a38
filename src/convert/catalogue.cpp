#include "catalogue.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/io/text/unicode.h"

namespace convoy {

int32_t Names::add(std::string_view name) {
  const auto [entry, is_new] = numbers_.try_emplace(normal_form(name), size());
  if (is_new) names_.push_back(entry->first);
  return entry->second;
}

int32_t TargetTable::add(std::span<const double> row) {
  width = std::ssize(row);
  for (const double value : row) values.push_back(static_cast<float>(value));
  return static_cast<int32_t>(std::ssize(values) / width - 1);
}

bool TargetTable::are_same(int32_t first, int32_t second) const {
  if (first == no_name || second == no_name) return first == second;
  return std::ranges::equal(std::as_bytes(row(first)), std::as_bytes(row(second)));
}

std::vector<size_t> Catalogue::remaining_items() const {
  std::vector<size_t> remaining;
  for (size_t item = 0; item < items.size(); ++item) {
    if (!items[item].is_left_out) remaining.push_back(item);
  }
  return remaining;
}

void Catalogue::skip(Item& item, const std::string& cause) {
  item.is_left_out = item.is_bad = true;
  skipped.push_back(fmt::format("{}: {}", item.name(), cause));
}

void Catalogue::refuse_or_skip(Item& item, bool skip_bad, const std::string& cause,
                               const char* fix) {
  if (skip_bad) return skip(item, cause);
  throw InputError("cannot convert {}: {}; {}, or leave such {} out with --skip-bad", item.name(),
                   cause, fix, item.reader->numbers_shape.empty() ? "images" : "rows");
}

void Catalogue::add_rows(std::unique_ptr<Reader> reader, int64_t rows, const std::string& split,
                         const std::vector<int32_t>& labels) {
  const int32_t number = splits.add(split);
  for (int64_t row = 0; row < rows; ++row) {
    items.push_back({.reader = reader.get(),
                     .position = row,
                     .split = number,
                     .label = labels.empty() ? no_name : labels[row]});
  }
  readers.push_back(std::move(reader));
}

void Catalogue::label_last_rows(const std::vector<int32_t>& labels) {
  const std::span<Item> last = std::span(items).last(labels.size());
  for (size_t row = 0; row < labels.size(); ++row) last[row].label = labels[row];
}

std::vector<int32_t> Catalogue::numbered_labels(const std::vector<double>& numbers,
                                                const std::vector<std::string>& names,
                                                const std::string& source) {
  const size_t limit = names.empty() ? 1 << 20 : names.size();
  std::vector<int32_t> by_number;
  const auto declare_up_to = [&](size_t count) {
    for (size_t number = by_number.size(); number < count; ++number) {
      by_number.push_back(classes.add(names.empty() ? fmt::to_string(number) : names[number]));
      declared_classes.insert(by_number.back());
    }
  };
  declare_up_to(names.size());
  std::vector<int32_t> labels;
  for (const double number : numbers) {
    if (!(number >= 0 && number < static_cast<double>(limit)) || number != std::floor(number)) {
      throw InputError(
          "row {} of {} has the label {}; labels must be whole numbers from 0 to {}. For "
          "regression, name the array with --target-column",
          labels.size(), source, number, limit - 1);
    }
    declare_up_to(static_cast<size_t>(number) + 1);
    labels.push_back(by_number[static_cast<size_t>(number)]);
  }
  pads_class_numbers = true;
  return labels;
}

void check_row_count(int64_t rows) {
  if (rows < 1) throw InputError("it has no rows; fill it, or leave it out");
  if (rows <= input_limit::array_rows) return;
  throw InputError("it has {} rows, over the limit of {}; convert it in parts", rows,
                   input_limit::array_rows);
}

void report_left_out(const std::string& what, const std::vector<std::string>& names) {
  if (!names.empty()) log_warning("left out {} ({}): {}", what, names.size(), join_first(names));
}

}  // namespace convoy
