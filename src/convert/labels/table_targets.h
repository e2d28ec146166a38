// The targets that tables give their rows: numbers, or several labels.
#pragma once

#include "convoy/data/target_columns.h"
#include "table_layout.h"

namespace convoy {

struct RowTargets {
  std::vector<double> values;  ///< One for each target, or none where the row has a `flaw`.
  std::string flaw;
  const char* fix = "";
};

struct TableTargets {
  TargetKind kind = TargetKind::values;
  std::vector<std::string> names;

  /// For a row of one of the tables that has labels. Throws InputError for a flaw that calls for a
  /// flag, and not for leaving the row out.
  std::function<RowTargets(const NamedTable&, const Record&)> read;
};

/// Nothing where the tables give each row one class, or have no labels. The tables are judged
/// together, since a small one may not show what its cells can hold. Throws InputError.
std::optional<TableTargets> find_table_targets(std::span<const NamedTable> tables,
                                               const LabelRules& rules);

}  // namespace convoy
