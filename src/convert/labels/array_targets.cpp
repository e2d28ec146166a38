#include "array_targets.h"

#include <algorithm>
#include <limits>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"

namespace convoy {
namespace {

TargetSurvey survey_of(const Catalogue& catalogue) {
  TargetSurvey survey;
  for (const Item& item : catalogue.items) {
    if (item.is_left_out || item.targets == no_name) continue;
    const std::span<const float> row = catalogue.targets.row(item.targets);
    survey.add(std::vector<double>(row.begin(), row.end()));
  }
  return survey;
}

/// One split's array can look like classes by chance, while another's cannot.
void require_no_classes(const Catalogue& catalogue) {
  const auto has_class = [](const Item& item) {
    return item.label != no_name && item.targets == no_name;
  };
  const auto labelled = std::ranges::find_if(catalogue.items, has_class);
  if (labelled == catalogue.items.end()) return;
  throw InputError(
      "{} has a class, but other sources have targets; give --target-column NAME if all are "
      "numbers, or --multi-label if a row can have several labels",
      labelled->name());
}

void require_no_carried_targets(const Catalogue& catalogue) {
  for (const auto& reader : catalogue.readers) {
    for (const auto& array : reader->arrays) {
      if (array->format.name != "targets") continue;
      throw InputError("{} has the name that the new targets need; give --drop-array targets",
                       array->origin);
    }
  }
}

void report_missing(const std::vector<TargetColumn>& columns) {
  std::vector<std::string> counts;
  for (const TargetColumn& column : columns) {
    if (column.known == 0) {
      throw InputError("the target {} is missing in every row; leave it out", column.name);
    }
    if (column.missing > 0) counts.push_back(fmt::format("{} of {}", column.missing, column.name));
  }
  if (counts.empty()) return;
  log_info("some targets are missing, and will not count in training or in the scores: {}",
           join_first(counts));
}

}  // namespace

std::vector<std::string> asked_label_arrays(const ConvertOptions& options) {
  const std::vector<std::string>& targets = options.columns.targets;
  if (!options.labels.empty()) return options.labels;
  if (targets.size() <= 1) return targets;
  throw InputError(
      "--target-column is given {} times, but it can name only one array; put all targets into "
      "one array of N x K, or give their table with --labels FILE",
      targets.size());
}

bool holds_targets(const NumberRows& array, const ConvertOptions& options,
                   const Catalogue& catalogue) {
  if (array.values.empty() || options.label_rules.as_classes) return false;
  const bool is_asked = !options.columns.targets.empty() || options.label_rules.multi_label;
  if (is_asked || catalogue.targets.replace_labels) return true;
  TargetSurvey survey;
  for (int64_t row = 0; row < array.rows(); ++row) survey.add(array.row(row));
  return !survey.holds_classes();
}

void give_targets(const NumberRows& array, Catalogue& catalogue) {
  const int64_t rows = catalogue.items.back().position + 1;
  const int64_t width = catalogue.targets.width;
  if (array.rows() != rows) {
    throw InputError("{} has {}, but there are {} samples; give targets for each", array.origin,
                     count_of(array.rows(), "row"), rows);
  }
  if (width > 0 && width != array.width) {
    throw InputError("{} has {} in a row, but an earlier array has {}; give all the same targets",
                     array.origin, count_of(array.width, "target"), width);
  }
  const auto is_too_large = [](double value) {
    return std::abs(value) > std::numeric_limits<float>::max();
  };
  for (Item& item : std::span(catalogue.items).last(rows)) {
    if (std::ranges::any_of(array.row(item.position), is_too_large)) {
      throw InputError("row {} of {} is infinite as float32; write NaN for a missing target",
                       item.position, array.origin);
    }
    item.targets = catalogue.targets.add(array.row(item.position));
  }
  catalogue.targets.replace_labels = true;
  if (std::ssize(catalogue.output_names) == array.width) return;
  const std::string name = without_split_word(array.name);
  catalogue.output_names.clear();
  for (int64_t i = 0; i < array.width; ++i) {
    catalogue.output_names.push_back(array.width == 1 ? name : fmt::format("{}{}", name, i));
  }
}

void balance_by(const NumberRows& array, Catalogue& catalogue) {
  TargetTable& targets = catalogue.targets;
  const Item& last = catalogue.items.back();
  if (targets.replace_labels || last.label != no_name || array.rows() != last.position + 1 ||
      (targets.width > 0 && targets.width != array.width)) {
    return;
  }
  for (Item& item : std::span(catalogue.items).last(array.rows())) {
    item.targets = targets.add(array.row(item.position));
  }
}

void finish_targets(const ConvertOptions& options, Catalogue& catalogue) {
  TargetTable& targets = catalogue.targets;
  if (targets.values.empty()) return;
  const TargetSurvey survey = survey_of(catalogue);
  if (!targets.kind && !options.columns.targets.empty()) targets.kind = TargetKind::values;
  if (!targets.kind)
    targets.kind = options.label_rules.multi_label ? TargetKind::labels : survey.kind();
  if (!targets.replace_labels) return;
  require_no_classes(catalogue);
  require_no_carried_targets(catalogue);
  const auto is_no_label = [](float value) {
    return value != 0 && value != 1 && !std::isnan(value);
  };
  const auto odd = std::ranges::find_if(targets.values, is_no_label);
  if (targets.kind == TargetKind::labels && odd != targets.values.end()) {
    throw InputError("--multi-label needs labels of 0, 1 or NaN, but one is {}", *odd);
  }
  const std::string names = join_first(catalogue.output_names);
  if (targets.kind == TargetKind::labels) {
    log_info("a row can have several of the labels {}", names);
  } else {
    log_info("the targets are numbers to predict: {}", names);
  }
  report_missing(survey.columns(catalogue.output_names));
}

}  // namespace convoy
