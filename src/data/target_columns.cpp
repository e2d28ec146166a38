#include "convoy/data/target_columns.h"

#include <algorithm>

#include "convoy/base/input_limits.h"
#include "convoy/data/foreign/names.h"
#include "foreign/locate.h"
#include "packing.h"
#include "shards.h"

namespace convoy {
namespace {

constexpr int64_t most_listed_targets = 20;

/// Whether it holds a number or a row of numbers for each index of its first axis.
bool has_target_shape(const h5::Array& array) {
  const Shape& shape = array.shape();
  return array.holds_numbers() && !shape.empty() && shape.size() <= 2 && element_count(shape) > 0 &&
         shape[0] <= input_limit::dataset_rows &&
         element_count(shape) / shape[0] <= input_limit::table_columns;
}

TargetArray visit_stored_targets(const h5::Array& array, const RowChoice& choice,
                                 const TargetVisit& visit) {
  constexpr int64_t most_values_read = 1 << 16;
  const int64_t width = element_count(array.shape()) / array.shape()[0];
  const int64_t rows = choice.count(array.shape()[0]);
  const Packing packing(array);
  std::vector<double> values;
  for (int64_t first = 0; first < rows;) {
    const Range run =
        choice.run_at({first, std::min(rows, first + ceil_div(most_values_read, width))});
    values.resize(run.size() * width);
    array.read(run, values.data(), 0);
    for (double& value : values) value = packing.value_of(value);
    for (int64_t i = 0; i < run.size(); ++i) visit(std::span(values).subspan(i * width, width));
    first += run.size();
  }
  const std::string& path = array.place().path;
  TargetArray found{
      .path = path, .rows = rows, .is_named_targets = is_targets_name(Path(path).filename())};
  for (const TargetKind kind : {TargetKind::values, TargetKind::labels}) {
    if (array.text_attribute("kind") == enum_name(kind)) found.kind = kind;
  }
  return found;
}

std::string format_label_counts(const std::vector<TargetColumn>& labels) {
  const auto parts = transformed(labels, [](const TargetColumn& label) {
    return label.missing == 0
               ? fmt::format("{}: {}", label.name, label.ones)
               : fmt::format("{}: {} ({} missing)", label.name, label.ones, label.missing);
  });
  return fmt::format("  {:<16}{}\n", "multi-label", join_first(parts, ", ", most_listed_targets));
}

}  // namespace

void TargetSurvey::add(std::span<const double> row) {
  columns_.resize(std::max(columns_.size(), row.size()));
  statistics_.resize(columns_.size());
  is_one_hot_ = is_one_hot_ && !std::isnan(hot_position(row.data(), std::ssize(row), 1));
  for (size_t i = 0; i < row.size(); ++i) {
    const double value = row[i];
    TargetColumn& column = columns_[i];
    if (std::isnan(value)) {
      ++column.missing;
      continue;
    }
    ++column.known;
    statistics_[i].add_if_known(value);
    column.ones += value == 1 ? 1 : 0;
    fractions_ += value != std::floor(value) ? 1 : 0;
    is_binary_ = is_binary_ && (value == 0 || value == 1);
  }
}

bool TargetSurvey::holds_classes() const {
  return columns_.size() == 1 ? 4 * fractions_ <= columns_[0].known : is_one_hot_;
}

TargetKind TargetSurvey::kind() const {
  return columns_.size() > 1 && is_binary_ ? TargetKind::labels : TargetKind::values;
}

std::vector<TargetColumn> TargetSurvey::columns(const std::vector<std::string>& names) const {
  std::vector<TargetColumn> result = columns_;
  for (size_t i = 0; i < result.size(); ++i) {
    TargetColumn& column = result[i];
    column.name = names.size() == result.size() ? names[i] : fmt::to_string(i);
    if (column.known == 0) continue;
    column.mean = statistics_[i].mean;
    column.std = statistics_[i].deviation();
    column.min = statistics_[i].lowest;
    column.max = statistics_[i].highest;
  }
  return result;
}

std::optional<TargetArray> visit_target_rows(const DatasetLocation& split,
                                             const TargetVisit& visit) {
  std::optional<TargetArray> found;
  int64_t rows = 0;
  for (const DatasetLocation& shard : find_shards({split})) {
    const h5::File file = open_dataset_file(shard.file);
    const Arrays arrays = find_arrays(file, shard);
    std::string path = shard.labels.empty() ? find_targets(file, arrays.images) : shard.labels;
    if (path.empty() || !file.has_array(path)) path = arrays.labels;
    if (path.empty() || !file.has_array(path)) return std::nullopt;
    const h5::Array array = file.array(path);
    const Shape inputs = file.array(arrays.images).shape();
    if (!has_target_shape(array) || !is_among(array.shape()[0], inputs)) return std::nullopt;
    const bool is_labels = !arrays.labels.empty() && file.array(arrays.labels).id() == array.id();
    found = visit_stored_targets(array, is_labels ? arrays.label_rows : arrays.image_rows, visit);
    found->is_taken_for_labels = is_labels;
    found->rows = rows += found->rows;
  }
  return found;
}

std::optional<TargetArray> visit_target_file(const Path& path, const std::string& array,
                                             const std::string& split, const TargetVisit& visit) {
  const h5::File file = open_dataset_file(path);
  const std::string name = array.empty() ? find_labels_alone(file, split) : array;
  if (name.empty() || !has_target_shape(file.array(name))) return std::nullopt;
  return visit_stored_targets(file.array(name), {}, visit);
}

std::string format_targets(const TargetsDescription& targets) {
  if (targets.kind == TargetKind::labels) return format_label_counts(targets.columns);
  std::vector<std::string> lines;
  for (const TargetColumn& target : targets.columns) {
    lines.push_back(
        target.known == 0
            ? fmt::format("{}: all are missing", target.name)
            : fmt::format("{}: mean {:.7g}, std {:.4g}, from {:.7g} to {:.7g}, {} missing",
                          target.name, target.mean, target.std, target.min, target.max,
                          target.missing));
  }
  const std::string next_line = fmt::format("\n  {:<16}", "");
  return fmt::format("  {:<16}{}\n", "targets", join_first(lines, next_line, most_listed_targets));
}

}  // namespace convoy
