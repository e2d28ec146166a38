// Tables that give images their labels, targets, groups and splits.
#include "label_table.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "label_text.h"
#include "labelling.h"
#include "side_text.h"
#include "table_targets.h"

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

/// Images in class folders need no table, unless targets are asked for.
std::vector<Table> tables_among_images(const ConvertOptions& options, Catalogue& catalogue) {
  const bool wants_targets = !options.columns.targets.empty() || options.label_rules.multi_label;
  const auto is_unlabelled = [&](const Item& item) {
    return wants_targets || item.label == no_name;
  };
  const std::vector<SideFile*> files = possible_tables(catalogue);
  if (files.empty() || std::ranges::none_of(catalogue.items, is_unlabelled)) return {};
  const FileIndex images(catalogue);
  std::vector<Table> tables;
  std::vector<std::string> names;
  for (SideFile* file : files) {
    Table table{file->files->name_of(file->index), read_side_text(*file, options.encoding)};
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

/// Where one table heads its labels as such, a table that does not has none, whatever else it has.
void drop_unstated_labels(std::vector<NamedTable>& tables) {
  const auto states_labels = [](const NamedTable& table) {
    return table.layout.has_label_heading() || !table.layout.one_hot.empty();
  };
  if (std::ranges::none_of(tables, states_labels)) return;
  for (NamedTable& table : tables) {
    if (!table.layout.headings.cells.empty() && !states_labels(table)) table.layout.label.reset();
  }
}

/// What a row says of its image.
struct Entry {
  int32_t label = no_name;
  int32_t group = no_name;
  int32_t split = no_name;
  int32_t targets = no_name;
  std::string place;  ///< "labels.csv:7".
  std::string flaw;   ///< Why the image cannot be used, or empty.
  const char* fix = "";
};

void drop_labels(Catalogue& catalogue) {
  for (Item& item : catalogue.items) item.label = no_name;
  catalogue.declared_classes.clear();
}

class Labeller {
 public:
  /// Without `targets`, the tables' labels are classes.
  Labeller(const ConvertOptions& options, std::optional<TableTargets> targets, Catalogue& catalogue)
      : options_(options), targets_(std::move(targets)), catalogue_(catalogue) {
    if (!targets_) return;
    drop_labels(catalogue);
    catalogue.targets = {.kind = targets_->kind, .replace_labels = true};
    catalogue.output_names = targets_->names;
  }

  void read(const NamedTable& table, const std::function<std::vector<size_t>(size_t)>& find_items) {
    const TableLayout& layout = table.layout;
    report(table);
    require_settled_groups(table);
    if (!targets_) require_no_quantity(table);
    for (size_t index = 0; index < layout.rows.size(); ++index) {
      const Record& row = layout.rows[index];
      Entry entry = entry_of(row, table);
      if (!layout.split && !table.split.empty()) entry.split = catalogue_.splits.add(table.split);
      add(entry, row.cell(layout.file), find_items(index));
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
  void report(const NamedTable& table) const {
    const TableLayout& layout = table.layout;
    std::vector<std::string> roles;
    const auto add_role = [&](const char* what, const Columns& columns) {
      if (columns.empty()) return;
      const std::string names = layout.column_names(columns);
      roles.push_back(roles.empty() ? fmt::format("{} are in column {}", what, names)
                                    : fmt::format("{} in {}", what, names));
    };
    if (layout.file != no_column) {
      add_role(catalogue_.features.empty() ? "the images" : "the rows' names", {layout.file});
    }
    const bool has_values = targets_ && targets_->kind == TargetKind::values;
    const bool is_one_hot = !targets_ && !layout.label;
    add_role(has_values   ? "the targets"
             : is_one_hot ? "one-hot labels"
                          : "the labels",
             layout.label_columns());
    if (layout.group) add_role("the groups", {*layout.group});
    if (layout.split) add_role("the splits", {*layout.split});
    if (roles.empty()) return;
    log_info("{}: {}{}", table.name, join(roles), layout.has_labels() ? "" : "; it has no labels");
  }

  /// A column headed "group" may hold what must stay together, or "control" and "treated".
  void require_settled_groups(const NamedTable& table) const {
    const TableLayout& layout = table.layout;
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
  void require_no_quantity(const NamedTable& table) const {
    const TableLayout& layout = table.layout;
    if (!layout.label || options_.label_rules.as_classes) return;
    const auto is_number = [&](const Record& row) {
      return number_in(layout.label_of(row)).has_value();
    };
    if (!is_quantity_heading(layout.headings.cell(*layout.label)) ||
        2 * std::ranges::count_if(layout.rows, is_number) <= std::ssize(layout.rows)) {
      return;
    }
    const std::string doubt = fmt::format(
        "{}: column {} looks like a measurement. To predict it as a number, give --target-column "
        "{}. If each value is a class, give --as-classes",
        table.name, layout.column_name(*layout.label), *layout.label + 1);
    if (options_.columns.label.empty()) throw InputError(doubt);
    log_warning(doubt);
  }

  Entry entry_of(const Record& row, const NamedTable& table) {
    const TableLayout& layout = table.layout;
    Entry entry{.place = table.place_of(row)};
    const auto number_of = [&](const std::string& name, Names& names, TablePlaces& places) {
      return name.empty() ? no_name : places.try_emplace(names.add(name), entry.place).first->first;
    };
    if (layout.has_labels() && targets_) {
      const RowTargets targets = targets_->read(table, row);
      if (targets.flaw.empty()) entry.targets = catalogue_.targets.add(targets.values);
      entry.flaw = targets.flaw;
      entry.fix = targets.fix;
    } else if (layout.has_labels()) {
      const std::string label = layout.label_of(row);
      entry.label = number_of(label.empty() ? options_.label_rules.blank : label,
                              catalogue_.classes, catalogue_.class_places);
      if (entry.label == no_name) {
        entry.flaw = fmt::format("{} gives it no label", entry.place);
        entry.fix = "fill that in, name the label of empty cells with --blank-label";
      }
    }
    if (layout.group) {
      entry.group =
          number_of(layout.value(row, *layout.group), catalogue_.groups, catalogue_.group_places);
      const bool needs_groups = options_.partition.is_asked() || !options_.columns.group.empty();
      if (entry.group == no_name && needs_groups && entry.flaw.empty()) {
        entry.flaw = fmt::format("{} gives it no group", entry.place);
        entry.fix = "fill that in, give --group-column none";
      }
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
    if (first.label == entry.label && first.group == entry.group && first.split == entry.split &&
        catalogue_.targets.are_same(first.targets, entry.targets)) {
      return;
    }
    throw InputError(
        "{} and {} disagree about {}; keep one of them, since an image has one row. Several labels "
        "belong in one cell, as in rust|scab",
        first.place, entry.place, catalogue_.items[items[0]].name());
  }

  void apply(const Entry& entry, Item& item) {
    if (!entry.flaw.empty()) {
      // The message starts with the item's name, which for a row of features is its place.
      const bool is_row = item.name() == entry.place;
      return refuse_or_skip(item, is_row ? replace_all(entry.flaw, entry.place, "it") : entry.flaw,
                            entry.fix);
    }
    if (entry.targets != no_name) item.targets = entry.targets;
    if (entry.label != no_name) item.label = entry.label;
    if (entry.split != no_name) item.split = entry.split;
    item.group = entry.group;
  }

  void refuse_or_skip(Item& item, const std::string& cause, const char* fix) {
    catalogue_.refuse_or_skip(item, options_.skip_bad, cause, fix);
  }

  const ConvertOptions& options_;
  std::optional<TableTargets> targets_;
  Catalogue& catalogue_;
  std::map<size_t, Entry> entries_;  // By item.
};

/// Flags for a table's columns can also name arrays.
void require_no_column_flags(const ConvertOptions& options, const Catalogue& catalogue) {
  TableColumns columns = options.columns;
  if (catalogue.has_group_array || columns.group == "none") columns.group.clear();
  const bool wants_targets = !columns.targets.empty() || options.label_rules.multi_label;
  if ((columns.file + columns.label + columns.group + options.label_rules.blank).empty() &&
      (!wants_targets || !catalogue.targets.values.empty())) {
    return;
  }
  throw InputError(
      "a column, --multi-label or --blank-label is given, but there is no label table; name it "
      "with --labels FILE");
}

}  // namespace

void label_by_tables(std::span<const NamedTable> tables, const ItemFinder& find_items,
                     const ConvertOptions& options, Catalogue& catalogue) {
  Labeller labeller(options, find_table_targets(tables, options.label_rules), catalogue);
  for (size_t table = 0; table < tables.size(); ++table) {
    labeller.read(tables[table], [&](size_t row) { return find_items(table, row); });
  }
  labeller.apply();
}

void apply_label_tables(const ConvertOptions& options, Catalogue& catalogue) {
  if (catalogue.kinds.contains("table")) return;  // It has labelled its own rows.
  std::vector<Table> tables;
  if (options.labels.empty()) tables = tables_among_images(options, catalogue);
  for (const std::string& name : options.labels) {
    if (name == "none") {
      drop_labels(catalogue);
    } else if (!catalogue.used_labels.contains(name)) {
      tables.push_back({name, use_side_text(name, options.encoding, catalogue)});
    }
  }
  if (tables.empty()) return require_no_column_flags(options, catalogue);
  const bool tables_are_splits = tables.size() > 1 && catalogue.splits.size() == 1 &&
                                 std::ranges::all_of(tables, &Table::is_named_like_split);
  const FileIndex all_images(catalogue);
  std::vector<FileIndex> images;
  std::vector<NamedTable> parsed;
  for (const Table& table : tables) {
    const std::string stem = Path(table.name).stem();
    const bool for_testing = tables.size() > 1 && role_of_split(stem) == SplitRole::test;
    images.push_back(all_images.for_listing(table.name));
    TableLayout layout = with_context(table.name, [&] {
      return find_table_layout(table.text, options.columns, images.back(), for_testing);
    });
    parsed.push_back(
        {table.name, std::move(layout), tables_are_splits ? split_named_in(stem) : ""});
  }
  if (options.columns.label.empty()) drop_unstated_labels(parsed);
  const auto find_images = [&](size_t table, size_t row) {
    const TableLayout& layout = parsed[table].layout;
    return images[table].find(layout.rows[row].cell(layout.file));
  };
  label_by_tables(parsed, find_images, options, catalogue);
}

}  // namespace convoy
