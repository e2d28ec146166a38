// Targets that are a few numbers for each row, as opposed to maps. NaN is a missing target.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <span>

#include "convoy/base/record.h"
#include "convoy/data/dataset.h"
#include "convoy/data/target_survey.h"

namespace convoy {

/// `values` are measurements, and `labels` are 1 where a row has that label and 0 where it has not.
CONVOY_ENUM(TargetKind, values, labels)

/// The statistics of one target. All but `missing` leave out the missing values.
struct TargetColumn {
  std::string name;
  int64_t known = 0;
  int64_t missing = 0;
  int64_t ones = 0;
  double mean = NAN;
  double std = NAN;
  double min = NAN;
  double max = NAN;
  CONVOY_FIELDS(name, known, missing, ones, mean, std, min, max)
};

struct TargetsDescription {
  TargetKind kind = TargetKind::values;
  std::vector<TargetColumn> columns;
  CONVOY_FIELDS(kind, columns)
};

/// Looks at rows of numbers, to tell what they are and to sum them up.
class TargetSurvey {
 public:
  /// All rows have the same width.
  void add(std::span<const double> row);

  /// Whether the rows are class numbers or one-hot. A few fractions among whole numbers are taken
  /// for damaged class numbers.
  bool holds_classes() const;

  /// The rows hold labels if there are several targets, and all are 0, 1 or missing.
  TargetKind kind() const;

  /// Targets are named by their numbers, unless `names` has one for each.
  std::vector<TargetColumn> columns(const std::vector<std::string>& names) const;

 private:
  std::vector<TargetColumn> columns_;
  std::vector<TargetStatistics> statistics_;
  int64_t fractions_ = 0;
  bool is_one_hot_ = true;
  bool is_binary_ = true;
};

/// An HDF5 array of numbers with one or a few for each row, which may hold targets or labels.
struct TargetArray {
  std::string path;
  int64_t rows = 0;
  std::optional<TargetKind> kind;  ///< As its attribute `kind` says.
  bool is_named_targets = false;
  bool is_taken_for_labels = false;  ///< Whether a task with classes would read it as its labels.
};

using TargetVisit = std::function<void(std::span<const double> row)>;

/// Calls visit() for each row of a split's `targets`, or else of the array that may be its labels.
/// Returns nothing where it has neither, or where they are maps. Throws InputError.
std::optional<TargetArray> visit_target_rows(const DatasetLocation& split,
                                             const TargetVisit& visit);

/// The same for a file without inputs, and the array of that name. Without a name it is the one
/// that suits the `split`.
std::optional<TargetArray> visit_target_file(const Path& path, const std::string& array,
                                             const std::string& split, const TargetVisit& visit);

/// The lines that `inspect` prints.
std::string format_targets(const TargetsDescription& targets);

}  // namespace convoy
