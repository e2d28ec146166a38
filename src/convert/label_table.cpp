#include "label_table.h"

#include <algorithm>
#include <array>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/names.h"
#include "table_layout.h"
#include "utf8.h"

namespace convoy {
namespace {

struct Table {
  std::string name;
  std::string text;

  bool is_named_like_split() const { return is_split_name(Path(name).stem().string()); }
};

/// Adds the table's name to an InputError of use().
template <class Use>
auto in_table(const std::string& name, const Use& use) {
  try {
    return use();
  } catch (const InputError& error) {
    throw InputError(cat(name, ": ", error.what()));
  }
}

Table read_table(const std::string& name, Catalogue& catalogue) {
  const std::string bytes = catalogue.use_side_file(name);
  return in_table(name, [&] {
    if (bytes.starts_with("PK\3\4")) throw InputError("it is a workbook; save it as CSV");
    if (bytes.starts_with("\x93NUMPY")) {
      throw InputError("it is an array, and labels only a NumPy array with as many images");
    }
    return Table{name, decoded_text(bytes)};
  });
}

bool may_be_table(const std::string& path) {
  const std::string name = lowercase(base_name(path));
  // A competition's sample submission has made-up labels.
  if (contains(name, "submission")) return false;
  return name.ends_with(".csv") || name.ends_with(".tsv") || name.ends_with("_annotations.txt");
}

std::vector<Table> tables_among_images(Catalogue& catalogue) {
  const auto is_unlabelled = [](const Item& item) { return item.label == no_name; };
  if (std::ranges::none_of(catalogue.items, is_unlabelled)) return {};
  std::vector<Table> tables;
  std::vector<std::string> names;
  for (SideFile& file : catalogue.side_files) {
    if (!may_be_table(file.path())) continue;
    Table table{file.files->name_of(file.index)};
    const std::optional<size_t> first = in_table(table.name, [&] {
      table.text = decoded_text(file.read());
      return first_named_image(table.text, FileIndex(catalogue, file.path()));
    });
    if (!first || !is_unlabelled(catalogue.items[*first])) continue;
    file.is_used = true;
    names.push_back(table.name = file.path());
    tables.push_back(std::move(table));
  }
  if (tables.size() < 2 || std::ranges::all_of(tables, &Table::is_named_like_split)) return tables;
  throw InputError(cat("several tables could hold the labels: ", join(names),
                       "; choose with --labels FILE, or give --labels none"));
}

/// pandas writes whole numbers as "1.0" once a column has had a gap.
std::string_view without_zero_fraction(std::string_view cell) {
  const size_t point = cell.find_first_not_of("0123456789");
  const bool is_whole = point > 0 && point != std::string::npos && cell[point] == '.' &&
                        point + 1 < cell.size() && cell.find_last_not_of('0') == point;
  return is_whole ? cell.substr(0, point) : cell;
}

/// As R, pandas, spreadsheets and databases write it.
bool is_missing_value(std::string_view cell) {
  constexpr std::array marks{"", "NA", "N/A", "n/a", "#N/A", "<NA>", "nan", "NaN", "NULL"};
  return std::ranges::count(marks, cell) > 0;
}

struct ParsedTable {
  FileIndex images;
  TableLayout layout;
};

/// Where one table heads its labels as such, a table that does not has none, whatever else it has.
std::vector<ParsedTable> parse_tables(const std::vector<Table>& tables, const TableColumns& asked,
                                      const Catalogue& catalogue) {
  std::vector<ParsedTable> parsed;
  parsed.reserve(tables.size());
  for (const Table& table : tables) {
    FileIndex images(catalogue, table.name);
    TableLayout layout =
        in_table(table.name, [&] { return find_table_layout(table.text, asked, images); });
    parsed.push_back({std::move(images), std::move(layout)});
  }
  if (!asked.label.empty() ||
      std::ranges::none_of(parsed, &TableLayout::has_label_heading, &ParsedTable::layout)) {
    return parsed;
  }
  for (auto& [images, layout] : parsed) {
    if (!layout.headings.cells.empty() && !layout.has_label_heading()) layout.label.reset();
  }
  return parsed;
}

/// What a row says of its image.
struct Entry {
  int32_t label = no_name;
  int32_t group = no_name;
  int32_t split = no_name;
  std::string place;  ///< "labels.csv:7".
  std::string gap;    ///< What the row lacks, if anything.
};

class Labeller {
 public:
  Labeller(const ConvertOptions& options, Catalogue& catalogue)
      : options_(options), catalogue_(catalogue) {}

  /// With a `split`, its images go there unless a column says otherwise.
  void read(const Table& table, const ParsedTable& parsed, const std::string& split) {
    const auto& [images, layout] = parsed;
    report(table, layout);
    for (const Record& row : layout.rows) {
      Entry entry = entry_of(row, layout, table.name);
      if (!layout.split && !split.empty()) entry.split = catalogue_.splits.add(split);
      add(entry, row.cell(layout.file), images.find(row.cell(layout.file)));
    }
  }

  /// A split that a table lists is labelled by tables alone.
  void apply() {
    std::set<int32_t> listed_splits;
    for (const auto& [item, entry] : entries_) listed_splits.insert(catalogue_.items[item].split);
    for (size_t index = 0; index < catalogue_.items.size(); ++index) {
      Item& item = catalogue_.items[index];
      const auto found = entries_.find(index);
      if (found != entries_.end()) {
        apply(found->second, item);
      } else if (listed_splits.contains(item.split)) {
        refuse_or_skip(item, "no row of the label table names it", "add one");
      }
    }
    catalogue_.pads_class_numbers = true;
    require_one_spelling(catalogue_.classes, &Entry::label, "labels");
    require_one_spelling(catalogue_.groups, &Entry::group, "groups");
  }

 private:
  void report(const Table& table, const TableLayout& layout) const {
    std::string text =
        cat(table.name, ": the images are in column ", layout.column_name(layout.file));
    if (layout.label) text += ", the labels in " + layout.column_name(*layout.label);
    if (layout.group) text += ", the groups in " + layout.column_name(*layout.group);
    if (layout.split) text += ", the splits in " + layout.column_name(*layout.split);
    log_info(text + (layout.label ? "" : "; it has no labels"));
    const std::optional<size_t> group = layout.likely_group();
    if (!group || layout.group || group == layout.label || !options_.partition.is_asked()) return;
    log_warning(cat("column ", layout.column_name(*group), " is not kept on one side of the split;",
                    " for that, give --group-column ", *group + 1));
  }

  Entry entry_of(const Record& row, const TableLayout& layout, const std::string& table) {
    Entry entry{.place = cat(table, ':', row.line)};
    const auto number_in = [&](Names& names, std::optional<size_t> column, const char* what) {
      if (!column) return no_name;
      const std::string_view cell = row.cell(*column);
      if (!is_missing_value(cell)) return names.add(without_zero_fraction(cell));
      entry.gap = what;
      return no_name;
    };
    entry.label = number_in(catalogue_.classes, layout.label, "label");
    entry.group = number_in(catalogue_.groups, layout.group, "group");
    if (layout.split) entry.split = catalogue_.splits.add(lowercase(row.cell(*layout.split)));
    return entry;
  }

  void add(const Entry& entry, std::string_view file, const std::vector<size_t>& items) {
    if (items.size() > 1) {
      throw InputError(
          cat(entry.place, ": '", file, "' could be ", catalogue_.items[items[0]].name(), " or ",
              catalogue_.items[items[1]].name(), "; write its folder and extension too"));
    }
    if (items.empty()) {
      const std::string problem = cat(entry.place, ": there is no image '", file, '\'');
      if (!options_.skip_bad) throw InputError(problem + "; correct that row, or give --skip-bad");
      return catalogue_.skipped.push_back(problem);
    }
    const Entry& first = entries_.emplace(items[0], entry).first->second;
    if (first.label == entry.label && first.group == entry.group && first.split == entry.split)
      return;
    throw InputError(cat(first.place, " and ", entry.place, " disagree about ",
                         catalogue_.items[items[0]].name(), "; keep one of them"));
  }

  void apply(const Entry& entry, Item& item) {
    if (!entry.gap.empty()) {
      return refuse_or_skip(item, cat(entry.place, " gives it no ", entry.gap), "fill that in");
    }
    if (entry.label != no_name) item.label = entry.label;
    if (entry.split != no_name) item.split = entry.split;
    item.group = entry.group;
  }

  void refuse_or_skip(Item& item, const std::string& cause, const char* fix) {
    if (options_.skip_bad) return catalogue_.skip(item, cause);
    throw InputError(
        cat("cannot convert ", item.name(), ": ", cause, "; ", fix, ", or give --skip-bad"));
  }

  /// "labels.csv:7: " for a row with that `number`, or nothing where only a folder has it.
  std::string place_of(int32_t Entry::*field, int32_t number) const {
    for (const auto& [item, entry] : entries_) {
      if (entry.*field == number) return entry.place + ": ";
    }
    return "";
  }

  void require_one_spelling(const Names& names, int32_t Entry::*field, const char* what) const {
    std::map<std::string, std::string> spellings;
    for (int32_t number = 0; number < names.size(); ++number) {
      const auto [first, is_new] = spellings.emplace(plain_spelling(names[number]), names[number]);
      if (is_new) continue;
      throw InputError(cat(place_of(field, number), "the ", what, " '", first->second, "' and '",
                           names[number],
                           "' differ only in letter case or leading zeros; spell them alike, or "
                           "else further apart"));
    }
  }

  const ConvertOptions& options_;
  Catalogue& catalogue_;
  std::map<size_t, Entry> entries_;  // By item.
};

void drop_labels(Catalogue& catalogue) {
  for (Item& item : catalogue.items) item.label = no_name;
  catalogue.declared_classes.clear();
}

}  // namespace

void apply_label_tables(const ConvertOptions& options, Catalogue& catalogue) {
  std::vector<Table> tables;
  if (options.labels.empty()) tables = tables_among_images(catalogue);
  for (const std::string& name : options.labels) {
    if (name == "none") {
      drop_labels(catalogue);
    } else if (!catalogue.used_labels.contains(name)) {
      tables.push_back(read_table(name, catalogue));
    }
  }
  if (tables.empty()) {
    const TableColumns& columns = options.columns;
    if (columns.file.empty() && columns.label.empty() && columns.group.empty()) return;
    throw InputError("a column is chosen, but there is no label table; name it with --labels FILE");
  }
  const bool tables_are_splits = tables.size() > 1 && catalogue.splits.size() == 1 &&
                                 std::ranges::all_of(tables, &Table::is_named_like_split);
  Labeller labeller(options, catalogue);
  const std::vector<ParsedTable> parsed = parse_tables(tables, options.columns, catalogue);
  for (size_t i = 0; i < tables.size(); ++i) {
    const std::string stem = Path(tables[i].name).stem();
    labeller.read(tables[i], parsed[i], tables_are_splits ? split_named_in(stem) : "");
  }
  labeller.apply();
}

}  // namespace convoy
