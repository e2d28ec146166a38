#include "table_targets.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/io/text/unicode.h"
#include "label_text.h"
#include "labelling.h"
#include "numbers.h"

namespace convoy {
namespace {

/// The words by which --blank-label and --relabel say "does not count" and "has no label".
constexpr std::string_view missing_word = "missing";
constexpr std::string_view none_word = "none";

using LabelledTables = std::vector<const NamedTable*>;

/// A cell as --blank-label and --relabel leave it. It is empty for a blank one without a label.
std::string replaced(const std::string& cell, const LabelRules& rules) {
  const std::string& name = cell.empty() ? rules.blank : cell;
  for (const Renaming& renaming : rules.renamings) {
    if (is_renamed_by(renaming, name)) return renaming.new_name;
  }
  return name;
}

/// Calls visit(table, row, cell) for each cell that holds labels or targets.
template <class Visit>
void visit_label_cells(const LabelledTables& tables, const Visit& visit) {
  for (const NamedTable* table : tables) {
    const Columns columns = table->layout.label_columns();
    for (const Record& row : table->layout.rows) {
      for (const size_t column : columns) visit(*table, row, table->layout.value(row, column));
    }
  }
}

/// Where each distinct text first stands: "labels.csv:7".
using FirstPlaces = std::map<std::string, std::string>;

void require_used_renamings(const std::vector<std::string>& known, const LabelRules& rules) {
  for (const Renaming& renaming : rules.renamings) {
    const auto is_renamed = [&](const std::string& name) { return is_renamed_by(renaming, name); };
    if (std::ranges::any_of(known, is_renamed) || is_renamed(rules.blank)) continue;
    throw InputError("--relabel names '{}', which no cell of the labels or targets holds",
                     renaming.old_name);
  }
}

void require_used_renamings(const LabelledTables& tables, const LabelRules& rules) {
  if (rules.renamings.empty()) return;
  std::set<std::string> cells;
  visit_label_cells(tables, [&](const NamedTable&, const Record&, const std::string& cell) {
    cells.insert(cell);
  });
  require_used_renamings(std::vector(cells.begin(), cells.end()), rules);
}

// Targets with a column each.

std::vector<std::string> target_names_in(const TableLayout& table) {
  return transformed(table.label_columns(), [&](size_t column) { return table.title_of(column); });
}

/// Each table's columns in the order of the first table's. Tables with one target each may name it
/// differently.
std::map<const NamedTable*, Columns> match_target_columns(const LabelledTables& tables) {
  const std::vector<std::string> names = target_names_in(tables[0]->layout);
  std::map<const NamedTable*, Columns> matched;
  for (const NamedTable* table : tables) {
    const std::vector<std::string> own = target_names_in(table->layout);
    const Columns columns = table->layout.label_columns();
    const bool is_only = names.size() == 1 && own.size() == 1;
    if (!is_only && !std::ranges::is_permutation(own, names)) {
      throw InputError("{} has the targets {}, but {} has {}; give both the same columns",
                       tables[0]->name, join_first(names), table->name, join_first(own));
    }
    matched[table] = is_only ? columns : transformed(names, [&](const std::string& name) {
      return columns[std::ranges::find(own, name) - own.begin()];
    });
  }
  return matched;
}

/// Text in a column that was only guessed to hold measurements is no reason to skip the row.
RowTargets read_numbers(const NamedTable& table, const Record& row, const Columns& columns,
                        const LabelRules& rules) {
  const TableLayout& layout = table.layout;
  RowTargets targets;
  for (const size_t column : columns) {
    const std::string cell = replaced(layout.value(row, column), rules);
    if (const std::optional<double> number = plain_number(cell, layout.has_decimal_comma)) {
      targets.values.push_back(*number);
      continue;
    }
    const std::string flaw = fmt::format("{} has '{}' in column {}, which is not a plain number",
                                         table.place_of(row), cell, layout.column_name(column));
    if (!layout.targets.empty()) return {.flaw = flaw, .fix = fix_for_number(cell)};
    throw InputError(
        "{}, though that column looks like a measurement; {}. If each value is a class, give "
        "--as-classes",
        flaw, fix_for_number(cell));
  }
  return targets;
}

TableTargets number_targets(const LabelledTables& tables, const LabelRules& rules) {
  require_used_renamings(tables, rules);
  for (const NamedTable* table : tables) {
    const TableLayout& layout = table->layout;
    with_context(table->name, [&] { require_no_thousands(layout, layout.label_columns()); });
  }
  return {
      TargetKind::values, target_names_in(tables[0]->layout),
      [rules, columns = match_target_columns(tables)](const NamedTable& table, const Record& row) {
        return read_numbers(table, row, columns.at(&table), rules);
      }};
}

/// 0, 1, or NaN for a label that does not count. Nothing for a blank or uncertain cell.
std::optional<double> settled_indicator(const std::string& cell) {
  if (cell == missing_word) return NAN;
  if (cell == none_word) return 0;
  const std::optional<bool> is_set = indicator_in(cell);
  return is_set ? std::optional<double>(*is_set ? 1 : 0) : std::nullopt;
}

/// Whether no row has several labels or an uncertain one. A row without any is an unlabelled one if
/// its cells are blank, or if --blank-label names a class for it.
bool holds_one_class_each(const TableLayout& table, const LabelRules& rules) {
  const bool names_class = !rules.blank.empty() && !settled_indicator(rules.blank);
  const Columns columns = table.label_columns();
  return std::ranges::all_of(table.rows, [&](const Record& row) {
    int64_t ones = 0;
    bool is_blank = true;
    for (const size_t column : columns) {
      const std::string cell = table.value(row, column);
      if (cell.empty() && (rules.blank.empty() || names_class)) continue;
      const std::optional<double> value = settled_indicator(replaced(cell, rules));
      if (!value || std::isnan(*value) || (*value == 1) != (indicator_in(cell) == true))
        return false;
      ones += *value == 1 ? 1 : 0;
      is_blank = false;
    }
    return ones == 1 || (ones == 0 && (is_blank || names_class));
  });
}

RowTargets read_indicators(const NamedTable& table, const Record& row, const Columns& columns,
                           const LabelRules& rules, bool is_blank_zero) {
  RowTargets targets;
  for (const size_t column : columns) {
    const std::string cell = replaced(table.layout.value(row, column), rules);
    const std::optional<double> value = cell.empty() && is_blank_zero ? 0 : settled_indicator(cell);
    if (!value) {
      throw InputError(
          "{} has {} in column {}, where a label must be 0 or 1. Say what blank cells mean with "
          "--blank-label 0, 1 or missing, and what uncertain ones mean with --relabel -1=0, -1=1 "
          "or -1=missing. A missing label does not count in training or in the scores",
          table.place_of(row), cell.empty() ? "a blank cell" : fmt::format("'{}'", cell),
          table.layout.column_name(column));
    }
    targets.values.push_back(*value);
  }
  return targets;
}

TableTargets indicator_targets(const LabelledTables& tables, const LabelRules& rules) {
  require_used_renamings(tables, rules);
  // Where all cells that are filled say yes, a blank one is the table's way to say no.
  bool is_blank_zero = true;
  visit_label_cells(tables, [&](const NamedTable&, const Record&, const std::string& cell) {
    is_blank_zero = is_blank_zero && (cell.empty() || indicator_in(cell) == true);
  });
  return {TargetKind::labels, target_names_in(tables[0]->layout),
          [rules, is_blank_zero, columns = match_target_columns(tables)](const NamedTable& table,
                                                                         const Record& row) {
            return read_indicators(table, row, columns.at(&table), rules, is_blank_zero);
          }};
}

// Lists of labels in one cell.

/// The labels of a cell, as --blank-label and --relabel leave them.
std::vector<std::string> labels_listed_in(const std::string& cell, char separator,
                                          const LabelRules& rules) {
  const std::vector<std::string> parts =
      cell.empty() ? std::vector{cell} : list_parts(cell, separator);
  std::vector<std::string> labels;
  for (const std::string& part : parts) {
    const std::string label = replaced(normal_form(part), rules);
    if (label != none_word) labels.push_back(label);
  }
  return labels;
}

/// "[0, 1, 0]" would otherwise be the labels 0 and 1.
void require_no_vectors(const FirstPlaces& cells, char separator) {
  for (const auto& [cell, place] : cells) {
    const std::vector<std::string> parts = list_parts(cell, separator);
    const auto is_number = [](const std::string& part) { return number_in(part).has_value(); };
    if (parts.size() < 2 || !std::ranges::all_of(parts, is_number)) continue;
    const bool repeats = std::set(parts.begin(), parts.end()).size() < parts.size();
    const bool is_one_hot = cell.starts_with('[') && cells.size() <= 2 && parts.size() == 2 &&
                            std::ranges::is_permutation(parts, std::array{"0", "1"});
    if (!repeats && !is_one_hot && !find_measurement(parts)) continue;
    throw InputError(
        "{}: '{}' looks like a vector of numbers, and not like a list of labels; give each number "
        "a column of its own. If each such cell names one class, give --as-classes",
        place, cell);
  }
}

/// Sorted, and by value if all are numbers.
std::vector<std::string> listed_labels(const FirstPlaces& cells, char separator,
                                       const LabelRules& rules) {
  std::map<std::string, std::string> spellings;
  std::set<std::string> written;
  for (const auto& [cell, place] : cells) {
    for (const std::string& part : list_parts(cell, separator)) written.insert(normal_form(part));
    for (const std::string& label : labels_listed_in(cell, separator, rules)) {
      if (label.empty() || (cell.empty() && label == missing_word)) continue;
      const std::string& other = spellings.emplace(plain_spelling(label), label).first->second;
      if (other == label) continue;
      throw InputError(
          "{}: the labels '{}' and '{}' differ only in letter case, leading zeros or look-alike "
          "characters; spell them alike, or join them with --relabel OLD=NEW",
          place, other, label);
    }
  }
  require_used_renamings(std::vector(written.begin(), written.end()), rules);
  auto labels = transformed(spellings, [](const auto& entry) { return entry.second; });
  if (labels.empty()) throw InputError("no row of the label table lists any label");
  std::ranges::sort(labels);
  if (std::ranges::all_of(labels, is_digits)) std::ranges::stable_sort(labels, {}, leading_integer);
  return labels;
}

TableTargets list_targets(const FirstPlaces& cells, char separator, const LabelRules& rules) {
  require_no_vectors(cells, separator);
  const std::vector<std::string> names = listed_labels(cells, separator, rules);
  std::map<std::string, size_t> places;
  for (const std::string& name : names) places.emplace(name, places.size());
  const auto read = [=](const NamedTable& table, const Record& row) {
    const std::string cell = table.layout.label_of(row);
    if (cell.empty() && rules.blank.empty()) {
      throw InputError(
          "{} lists no label. Give --blank-label none if such a row has none of the labels, or "
          "--blank-label missing if its labels are not known and must not count",
          table.place_of(row));
    }
    const bool is_missing = cell.empty() && rules.blank == missing_word;
    RowTargets targets{std::vector<double>(places.size(), is_missing ? NAN : 0)};
    if (is_missing) return targets;
    for (const std::string& label : labels_listed_in(cell, separator, rules)) {
      targets.values[places.at(label)] = 1;
    }
    return targets;
  };
  return {TargetKind::labels, names, read};
}

/// "3,5" may be a number or two labels, and "1,200" a number or have a separator for thousands.
void require_settled_commas(const LabelledTables& tables, const std::vector<std::string>& labels,
                            const std::string& number, const std::string& place) {
  if (!contains(number, ",") || contains(number, ".")) return;
  const auto is_label = [&](const std::string& part) { return is_among(part, labels); };
  const auto has_decimal_comma = [](const NamedTable* table) {
    return table->layout.has_decimal_comma;
  };
  const auto could_be_list = [&](const std::string& label) {
    return std::ranges::count(label, ',') > 1 || std::ranges::all_of(split(label, ','), is_label);
  };
  const auto with_commas =
      filtered(labels, [](const std::string& label) { return contains(label, ","); });
  if (std::ranges::all_of(tables, has_decimal_comma) &&
      2 * std::ranges::count_if(with_commas, could_be_list) <= std::ssize(with_commas)) {
    return;
  }
  throw InputError(
      "{}: the label '{}' looks like a measurement or a list of labels. Write measurements with a "
      "decimal point and no other mark, or give --multi-label for lists. If each such value is a "
      "class, give --as-classes",
      place, number);
}

/// For tables with one column of labels.
std::optional<TableTargets> targets_in_one_column(const LabelledTables& tables,
                                                  const LabelRules& rules) {
  FirstPlaces cells;
  FirstPlaces renamed;
  visit_label_cells(tables,
                    [&](const NamedTable& table, const Record& row, const std::string& cell) {
                      if (!cells.contains(cell))
                        cells[cell] = renamed[replaced(cell, rules)] = table.place_of(row);
                    });
  const auto labels =
      filtered(keys_of(renamed), [](const std::string& label) { return !label.empty(); });
  if (rules.multi_label) {
    const auto is_indicator = [](const std::string& cell) { return is_indicator_cell(cell); };
    if (std::ranges::all_of(keys_of(cells), is_indicator)) return indicator_targets(tables, rules);
    return list_targets(cells, likeliest_list_separator(labels), rules);
  }
  if (labels.empty()) return std::nullopt;
  if (const std::optional<std::string> number = find_measurement(labels)) {
    require_settled_commas(tables, labels, *number, renamed.at(*number));
    return number_targets(tables, rules);
  }
  const std::optional<char> separator = find_list_separator(labels);
  if (!separator) return std::nullopt;
  const auto is_number = [&](const std::string& label) {
    return !contains(label, {&*separator, 1}) || has_thousands(label, *separator);
  };
  const bool are_thousands = *separator != '[' && std::ranges::all_of(labels, is_number);
  return are_thousands ? number_targets(tables, rules) : list_targets(cells, *separator, rules);
}

}  // namespace

std::optional<TableTargets> find_table_targets(std::span<const NamedTable> tables,
                                               const LabelRules& rules) {
  LabelledTables labelled;
  for (const NamedTable& table : tables) {
    if (table.layout.has_labels()) labelled.push_back(&table);
  }
  if (labelled.empty()) return std::nullopt;
  if (!labelled[0]->layout.targets.empty()) return number_targets(labelled, rules);
  const auto has_one_column = [](const NamedTable* table) {
    return table->layout.label.has_value();
  };
  if (std::ranges::all_of(labelled, has_one_column)) {
    return rules.as_classes ? std::nullopt : targets_in_one_column(labelled, rules);
  }
  const auto holds_classes = [&](const NamedTable* table) {
    return has_one_column(table) || holds_one_class_each(table->layout, rules);
  };
  if (!rules.multi_label && std::ranges::all_of(labelled, holds_classes)) return std::nullopt;
  return indicator_targets(labelled, rules);
}

}  // namespace convoy
