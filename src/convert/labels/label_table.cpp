// Tables that give images their labels, groups and splits.
#include "labelling.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "label_text.h"
#include "side_text.h"
#include "table_layout.h"

namespace convoy {
namespace {

struct Table {
  std::string name;
  std::string text;

  bool is_named_like_split() const { return is_split_name(Path(name).stem().string()); }
};

/// The side files that are named like tables. Of a packed table that lies beside its unpacked copy,
/// only that copy.
std::vector<SideFile*> possible_tables(Catalogue& catalogue) {
  std::set<std::string_view> paths;
  for (const SideFile& file : catalogue.side_files) paths.insert(file.path());
  std::vector<SideFile*> files;
  for (SideFile& file : catalogue.side_files) {
    const std::string_view unpacked = unpacked_name(file.path());
    const bool is_copy = unpacked != file.path() && paths.contains(unpacked);
    // A competition's sample submission has made-up labels.
    const bool is_made_up = contains(lowercase(base_name(unpacked)), "submission");
    if (is_table_name(file.path()) && !is_copy && !is_made_up) files.push_back(&file);
  }
  return files;
}

std::vector<Table> tables_among_images(const std::string& encoding, Catalogue& catalogue) {
  const auto is_unlabelled = [](const Item& item) { return item.label == no_name; };
  const std::vector<SideFile*> files = possible_tables(catalogue);
  if (files.empty() || std::ranges::none_of(catalogue.items, is_unlabelled)) return {};
  const FileIndex images(catalogue);
  std::vector<Table> tables;
  std::vector<std::string> names;
  for (SideFile* file : files) {
    Table table{file->files->name_of(file->index), read_side_text(*file, encoding)};
    const std::optional<size_t> first = with_context(table.name, [&] {
      return first_named_image(table.text, images.for_listing(file->path()));
    });
    if (!first || !is_unlabelled(catalogue.items[*first])) continue;
    file->is_used = true;
    names.push_back(table.name = file->path());
    tables.push_back(std::move(table));
  }
  if (tables.size() < 2 || std::ranges::all_of(tables, &Table::is_named_like_split)) return tables;
  throw InputError(
      "several tables could hold the labels: {}; choose with --labels FILE, or give --labels none",
      join_first(names));
}

struct ParsedTable {
  FileIndex images;
  TableLayout layout;

  bool states_labels() const { return layout.has_label_heading() || !layout.one_hot.empty(); }
};

/// Where one table heads its labels as such, a table that does not has none, whatever else it has.
std::vector<ParsedTable> parse_tables(const std::vector<Table>& tables, const TableColumns& asked,
                                      const Catalogue& catalogue) {
  std::vector<ParsedTable> parsed;
  parsed.reserve(tables.size());
  const FileIndex all_images(catalogue);
  for (const Table& table : tables) {
    FileIndex images = all_images.for_listing(table.name);
    TableLayout layout =
        with_context(table.name, [&] { return find_table_layout(table.text, asked, images); });
    parsed.push_back({std::move(images), std::move(layout)});
  }
  if (!asked.label.empty() || std::ranges::none_of(parsed, &ParsedTable::states_labels)) {
    return parsed;
  }
  for (ParsedTable& each : parsed) {
    if (!each.layout.headings.cells.empty() && !each.states_labels()) each.layout.label.reset();
  }
  return parsed;
}

/// What a row says of its image.
struct Entry {
  int32_t label = no_name;
  int32_t group = no_name;
  int32_t split = no_name;
  std::string place;  ///< "labels.csv:7".
  bool lacks_label = false;
  bool lacks_group = false;
};

class Labeller {
 public:
  Labeller(const ConvertOptions& options, Catalogue& catalogue)
      : options_(options), catalogue_(catalogue) {}

  /// With a `split`, its images go there unless a column says otherwise.
  void read(const Table& table, const ParsedTable& parsed, const std::string& split) {
    const auto& [images, layout] = parsed;
    report(table, layout);
    require_settled_groups(table, layout);
    require_no_quantity(table, layout);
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
  }

 private:
  void report(const Table& table, const TableLayout& layout) const {
    std::string text =
        fmt::format("{}: the images are in column {}", table.name, layout.column_name(layout.file));
    if (layout.label) text += fmt::format(", the labels in {}", layout.column_name(*layout.label));
    if (!layout.one_hot.empty())
      text += fmt::format(", one-hot labels in {}", layout.column_names(layout.one_hot));
    if (layout.group) text += fmt::format(", the groups in {}", layout.column_name(*layout.group));
    if (layout.split) text += fmt::format(", the splits in {}", layout.column_name(*layout.split));
    log_info(text + (layout.has_labels() ? "" : "; it has no labels"));
  }

  /// A column headed "group" may hold what must stay together, or "control" and "treated".
  void require_settled_groups(const Table& table, const TableLayout& layout) const {
    const std::optional<size_t> group = layout.likely_group();
    if (!group || layout.group || group == layout.label || !options_.partition.is_asked() ||
        !options_.columns.group.empty()) {
      return;
    }
    throw InputError(
        "{}: column {} may name groups, such as patients, whose images must all go to the same "
        "split. If so, give --group-column {}, and if not, --group-column none",
        table.name, layout.column_name(*group), *group + 1);
  }

  /// Ages and counts are whole numbers as classes are, so only their heading tells them apart.
  void require_no_quantity(const Table& table, const TableLayout& layout) const {
    if (!layout.label || !options_.columns.label.empty() || options_.label_rules.as_classes) return;
    const auto is_number = [&](const Record& row) {
      return number_in(layout.label_of(row)).has_value();
    };
    if (is_quantity_heading(layout.headings.cell(*layout.label)) &&
        2 * std::ranges::count_if(layout.rows, is_number) > std::ssize(layout.rows)) {
      refuse_measurements(fmt::format("{}: column {} looks like a measurement", table.name,
                                      layout.column_name(*layout.label)));
    }
  }

  Entry entry_of(const Record& row, const TableLayout& layout, const std::string& table) {
    Entry entry{.place = fmt::format("{}:{}", table, row.line)};
    const auto number_of = [&](const std::string& name, Names& names, TablePlaces& places) {
      return name.empty() ? no_name : places.try_emplace(names.add(name), entry.place).first->first;
    };
    if (layout.has_labels()) {
      const std::string label = layout.label_of(row);
      entry.label = number_of(label.empty() ? options_.label_rules.blank : label,
                              catalogue_.classes, catalogue_.class_places);
      entry.lacks_label = entry.label == no_name;
    }
    if (layout.group) {
      entry.group =
          number_of(layout.value(row, *layout.group), catalogue_.groups, catalogue_.group_places);
      const bool needs_groups = options_.partition.is_asked() || !options_.columns.group.empty();
      entry.lacks_group = entry.group == no_name && needs_groups;
    }
    if (layout.split) entry.split = catalogue_.splits.add(lowercase(row.cell(*layout.split)));
    return entry;
  }

  void add(const Entry& entry, std::string_view file, const std::vector<size_t>& items) {
    if (items.size() > 1) {
      throw InputError("{}: '{}' could be {} or {}; write its folder and extension too",
                       entry.place, file, catalogue_.items[items[0]].name(),
                       catalogue_.items[items[1]].name());
    }
    if (items.empty()) {
      const std::string problem = fmt::format("{}: there is no image '{}'", entry.place, file);
      if (!options_.skip_bad) throw InputError("{}; correct that row, or give --skip-bad", problem);
      return catalogue_.skipped.push_back(problem);
    }
    const Entry& first = entries_.emplace(items[0], entry).first->second;
    if (first.label == entry.label && first.group == entry.group && first.split == entry.split)
      return;
    throw InputError(
        "{} and {} disagree about {}; keep one of them, since an image has one class, group and "
        "split",
        first.place, entry.place, catalogue_.items[items[0]].name());
  }

  void apply(const Entry& entry, Item& item) {
    if (entry.lacks_label) {
      return refuse_or_skip(item, fmt::format("{} gives it no label", entry.place),
                            "fill that in, name the label of empty cells with --blank-label");
    }
    if (entry.lacks_group) {
      return refuse_or_skip(item, fmt::format("{} gives it no group", entry.place),
                            "fill that in, give --group-column none");
    }
    if (entry.label != no_name) item.label = entry.label;
    if (entry.split != no_name) item.split = entry.split;
    item.group = entry.group;
  }

  void refuse_or_skip(Item& item, const std::string& cause, const char* fix) {
    catalogue_.refuse_or_skip(item, options_.skip_bad, cause, fix);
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
  if (options.labels.empty()) tables = tables_among_images(options.encoding, catalogue);
  for (const std::string& name : options.labels) {
    if (name == "none") {
      drop_labels(catalogue);
    } else if (!catalogue.used_labels.contains(name)) {
      tables.push_back({name, use_side_text(name, options.encoding, catalogue)});
    }
  }
  if (tables.empty()) {
    TableColumns columns = options.columns;
    if (catalogue.has_group_array || columns.group == "none") columns.group.clear();
    if ((columns.file + columns.label + columns.group + options.label_rules.blank).empty()) return;
    throw InputError(
        "a column or --blank-label is given, but there is no label table; name it with --labels"
        " FILE");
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
