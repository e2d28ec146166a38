// Tables that hold the samples themselves: a row of features, or a signal, on each line.
#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/image/codec.h"
#include "features/feature_choice.h"
#include "features/feature_rows.h"
#include "features/table_reading.h"
#include "labels/label_arrays.h"
#include "labels/label_table.h"
#include "labels/label_text.h"
#include "labels/side_text.h"
#include "source.h"

namespace convoy {
namespace {

constexpr int64_t table_start_bytes = 1 << 18;

/// What the words at a table's start show, whatever divides them.
struct TableSigns {
  explicit TableSigns(std::string start) {
    constexpr int64_t fewest_pixels = 16;
    const auto is_divider = [](char each) { return contains(",;\t|\"[]", {&each, 1}); };
    std::ranges::replace_if(start, is_divider, ' ');
    std::ranges::replace(start, '\r', '\n');
    const auto is_byte = [](const std::string& word) {
      return is_digits(word) && leading_integer(word) < 256;
    };
    const auto is_pixel_heading = [](const std::string& word) {
      const std::vector<std::string> parts = words_in(word);
      return !parts.empty() && parts[0] == "pixel" && parts.size() == 2 && is_digits(parts[1]);
    };
    bool has_fractions = false;
    for (const std::string& line : split(start, '\n')) {
      const std::vector<std::string> words = split(line, ' ');
      names_images = names_images || std::ranges::any_of(words, image_extension_length);
      heads_pixels = heads_pixels || std::ranges::count_if(words, is_pixel_heading) > 1 ||
                     (is_among("pixels", words) && words.size() <= 4);
      has_rows_of_bytes =
          has_rows_of_bytes || std::ranges::count_if(words, is_byte) >= fewest_pixels;
      has_fractions = has_fractions || contains(line, ".");
    }
    has_rows_of_bytes = has_rows_of_bytes && !has_fractions;
  }

  bool names_images = false;
  bool heads_pixels = false;
  bool has_rows_of_bytes = false;
};

[[noreturn]] void refuse_pixels(const std::string& name, const char* flag_for_features) {
  throw InputError(
      "{} seems to hold pixels, which convert does not read from a table. Load them with NumPy or "
      "pandas, write them with np.savez(\"data.npz\", x=pixels.reshape(-1, height, width), "
      "y=labels), and convert that file. If its columns are features, give {}",
      name, flag_for_features);
}

/// Listing the features settles that a table holds them.
void refuse_table_of_images(const std::string& name, std::string_view text,
                            const TableColumns& asked) {
  if (!asked.features.empty()) return;
  const TableSigns signs{std::string(text.substr(0, table_start_bytes))};
  if (signs.names_images && asked.id.empty() && asked.dropped.empty()) {
    throw InputError(
        "{} is a table, but SOURCE must hold the images themselves. If it labels them, run: convoy "
        "convert FOLDER --labels {}. If its other columns are features, name the column of files "
        "with --id-column",
        name, name);
  }
  if (signs.heads_pixels) refuse_pixels(name, "--feature-columns FIRST..LAST");
  if (signs.has_rows_of_bytes && asked.label.empty() && asked.targets.empty()) {
    refuse_pixels(name, "--label-column or --target-column");
  }
}

std::vector<std::string> headings_in(const TableColumns& asked) {
  std::vector<std::string> lists{asked.label, asked.group, asked.id};
  for (const auto* more : {&asked.targets, &asked.features, &asked.dropped}) append(lists, *more);
  std::vector<std::string> headings;
  for (const std::string& list : lists) append(headings, split(replace_all(list, "..", ","), ','));
  append(headings, lists);
  return filtered(headings, [](const std::string& heading) { return !heading.empty(); });
}

void find_unasked_labels(bool for_testing, TableLayout& table) {
  const Columns headed = columns_headed_as_labels(table);
  if (headed.size() == 1) table.label = headed[0];
  if (headed.size() == 1 || for_testing) return;
  throw InputError(
      "say which of its columns to predict: numbers with --target-column, or classes with "
      "--label-column. Its columns are {}. For a table without either, give --labels none",
      join_first(transformed(table.free_columns(),
                             [&](size_t column) { return table.column_name(column); }),
                 ", ", 20));
}

/// The columns that --feature-columns and --drop-column list. Only the `first` table must have them
/// all. It is null for that table itself.
Columns used_or_dropped_columns(const TableColumns& asked, const TableLayout& table,
                                const NamedTable* first) {
  const TableLayout& listed_in = first != nullptr ? first->layout : table;
  Columns listed = listed_columns(listed_in, asked.features, "--feature-columns");
  append(listed, listed_columns(listed_in, asked.dropped, "--drop-column"));
  if (first == nullptr) return listed;
  std::set<std::string> titles;
  for (const size_t column : listed) titles.insert(listed_in.title_of(column));
  return filtered(table.free_columns(),
                  [&](size_t column) { return titles.contains(table.title_of(column)); });
}

/// `first` is the table that decides the features, or null for that table itself.
void find_feature_table_roles(const ConvertOptions& options, const NamedTable* first,
                              NamedTable& table) {
  const bool is_first = first == nullptr;
  TableLayout& layout = table.layout;
  const TableColumns& asked = options.columns;
  const bool for_testing = !is_first && role_of_split(table.split) == SplitRole::test;
  if (!asked.id.empty()) layout.file = find_id_column(layout, asked.id, {});
  find_asked_roles(asked, for_testing, layout, used_or_dropped_columns(asked, layout, first));
  if (asked.label.empty() && asked.targets.empty() && options.labels.empty()) {
    find_unasked_labels(for_testing, layout);
  }
  if (!asked.id.empty()) return;
  Columns taken = layout.label_columns();
  if (is_first) append(taken, listed_columns(layout, asked.features, "--feature-columns"));
  layout.file = find_id_column(layout, "", taken);
}

NamedTable read_source_table(const NamedSplit& source, const ConvertOptions& options,
                             const NamedTable* first, Catalogue& catalogue) {
  const std::string name = source.source;
  const std::string text = use_side_text(name, options.encoding, catalogue);
  refuse_table_of_images(name, text, options.columns);
  NamedTable table{.name = name, .split = source.name};
  with_context(name, [&] {
    table.layout = read_feature_table(
        text, headings_in(options.columns),
        first != nullptr ? first->layout.headings.cells : std::vector<std::string>());
    find_feature_table_roles(options, first, table);
  });
  if (table.layout.split && !source.name.empty()) {
    throw InputError(
        "{} has splits of its own, in column {}; give it as the SOURCE, without --split", name,
        table.layout.column_name(*table.layout.split));
  }
  return table;
}

/// The table's rows that its column of splits does not hold out.
std::vector<const Record*> training_rows(const TableLayout& table) {
  std::vector<const Record*> rows = transformed(table.rows, [](const Record& row) { return &row; });
  narrow_down(rows, [&](const Record* row) {
    return table.split && role_of_split(row->cell(*table.split)) == SplitRole::training;
  });
  return rows;
}

std::vector<FeatureColumn> find_features(const NamedTable& table, const TableColumns& asked) {
  const TableLayout& layout = table.layout;
  std::vector<FeatureColumn> features = with_context(table.name, [&] {
    return describe_features(layout, choose_features(table, asked), training_rows(layout));
  });
  const auto names = transformed(features, [](const FeatureColumn& feature) {
    return feature.categories
               ? fmt::format("{} (one-hot, {})", feature.name, count_of(feature.width(), "value"))
               : feature.name;
  });
  log_info("{}: the features are {}", table.name, join_first(names, ", ", 20));
  return features;
}

void check_feature_table_options(const ConvertOptions& options) {
  for (const std::string& labels : options.labels) {
    if (labels == "none" || names_label_file(labels)) continue;
    throw InputError(
        "a table of features takes its labels from its own columns, or from a .npy or HDF5 array; "
        "add the columns of {} to it",
        labels);
  }
  if (!is_among(options.layout, {"", "nc", "nw"})) {
    throw InputError("the layout of a table is nc for features or nw for signals, but not {}",
                     options.layout);
  }
}

}  // namespace

void refuse_table_of_pixels(const std::string& name,
                            const std::function<std::unique_ptr<Stream>()>& open) {
  const auto read_start = [&] { return inflated(open())->read_up_to(table_start_bytes); };
  const TableSigns signs(while_reading(name, read_start));
  if (signs.names_images || (!signs.heads_pixels && !signs.has_rows_of_bytes)) return;
  refuse_pixels(name, "that file as the SOURCE");
}

void add_feature_tables(const ConvertOptions& options, Catalogue& catalogue) {
  check_feature_table_options(options);
  std::vector<NamedSplit> sources = sources_of(options);
  // The first table decides the features, and so it must be one to train on.
  std::stable_partition(sources.begin(), sources.end(), [](const NamedSplit& source) {
    return !is_among(role_of_split(source.name), {SplitRole::validation, SplitRole::test});
  });
  std::vector<NamedTable> tables;
  tables.reserve(sources.size());
  for (const NamedSplit& source : sources) {
    const NamedTable* first = tables.empty() ? nullptr : &tables.front();
    tables.push_back(read_source_table(source, options, first, catalogue));
  }
  catalogue.features = find_features(tables[0], options.columns);
  std::vector<size_t> first_items;
  for (size_t i = 0; i < tables.size(); ++i) {
    const NamedTable& table = tables[i];
    const int64_t rows = std::ssize(table.layout.rows);
    const std::string split = table.split.empty() ? "train" : table.split;
    first_items.push_back(catalogue.items.size());
    catalogue.add_rows(with_context(table.name,
                                    [&] {
                                      return open_feature_rows(
                                          table, match_features(table.layout, catalogue.features),
                                          catalogue.features, options.layout == "nw");
                                    }),
                       rows, split, {});
    label_from_file({table.name, rows, split, true, sources[i]}, options, catalogue);
  }
  const auto item_of_row = [&](size_t table, size_t row) {
    return std::vector{first_items[table] + row};
  };
  label_by_tables(tables, item_of_row, options, catalogue);
  catalogue.kinds.insert("table");
}

}  // namespace convoy
