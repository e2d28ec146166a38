// Decides which columns of a table are features. Failures throw InputError with only the cause.
#pragma once

#include "convoy/data/features.h"
#include "labels/table_layout.h"

namespace convoy {

/// The column that names the rows: the `asked` one, or else one that is like an id, with another
/// value in each row. It is no_column where there is none. Columns that are `taken` are passed
/// over.
size_t find_id_column(const TableLayout& table, const std::string& asked, const Columns& taken);

/// The free columns that could be features. It logs which others it leaves out, and why.
Columns unasked_features(const NamedTable& table, const Columns& dropped);

/// Those that --feature-columns lists, or else the unasked ones, but none that --drop-column lists.
Columns choose_features(const NamedTable& table, const TableColumns& asked);

/// What each of the first table's `columns` holds. Categories come from the `rows` alone.
std::vector<FeatureColumn> describe_features(const TableLayout& table, const Columns& columns,
                                             const std::vector<const Record*>& rows);

/// All columns that such flags list.
Columns listed_columns(const TableLayout& table, const std::vector<std::string>& lists,
                       const char* flag);

}  // namespace convoy
