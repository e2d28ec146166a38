// Gives items the labels, targets, groups and splits that tables have for them.
#pragma once

#include "table_layout.h"

namespace convoy {

/// The items that a table's row speaks of. A row of a label table may name none, or several.
using ItemFinder = std::function<std::vector<size_t>(size_t table, size_t row)>;

/// Throws InputError.
void label_by_tables(std::span<const NamedTable> tables, const ItemFinder& find_items,
                     const ConvertOptions& options, Catalogue& catalogue);

}  // namespace convoy
