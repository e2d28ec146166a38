// What the sources of a conversion hold, apart from pixels. Each kind of source adds its items,
// label tables amend them, and the rest of a conversion is shared.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "convoy/base/text.h"
#include "convoy/data/features.h"
#include "convoy/data/foreign/carried_arrays.h"
#include "convoy/data/target_columns.h"
#include "convoy/io/image/file_set.h"
#include "convoy/io/image/image.h"

namespace convoy {

/// Numbers texts as they come, so that an item need not hold copies. It keeps their normal form.
class Names {
 public:
  int32_t add(std::string_view name);
  const std::string& operator[](int32_t number) const { return names_[number]; }
  int32_t size() const { return static_cast<int32_t>(names_.size()); }

 private:
  std::vector<std::string> names_;
  std::map<std::string, int32_t, std::less<>> numbers_;
};

/// Gives the pixels of some items. An InputError, with only the cause, marks one item as bad. Any
/// other Error ends the conversion.
class Reader {
 public:
  /// `source` names the array that the rows come from.
  explicit Reader(std::string source = "") : source_(std::move(source)) {}
  virtual ~Reader() = default;

  /// The part of reading that cannot be done in parallel. One thread calls it, with ascending
  /// positions in each pass over the items.
  virtual std::string fetch(int64_t position) = 0;

  /// Any thread may call it. `size` is as in DecodeOptions.
  virtual Image decode(int64_t position, std::string_view fetched, int64_t size) const = 0;

  /// The name in messages, such as "photos/cat/1.jpg", "row 7 of x.npy".
  virtual std::string name_of(int64_t position) const {
    return fmt::format("row {} of {}", position, source_);
  }

  /// The source's other arrays, by name, with a row for each position. They are read like fetch().
  RowArrays arrays;
  /// The shape of a row where it holds features or a signal. It is empty for images.
  Shape numbers_shape;
  /// For the rows of a table, their ids or lines, by position.
  std::vector<std::string> row_names;

 protected:
  std::string source_;
};

constexpr int32_t no_name = -1;

/// One image or volume.
struct Item {
  Reader* reader = nullptr;
  int64_t position = 0;
  std::string file;  ///< Its path from the top of its source, in UTF-8; empty for an array's row.
  int32_t split = 0;
  int32_t label = no_name;
  int32_t group = no_name;
  int32_t captions = no_name;  ///< An index into the catalogue's captions.
  int32_t twins = no_name;     ///< The same for identical images, which stay in one split.
  int32_t targets = no_name;   ///< A row of the catalogue's targets.
  bool is_left_out = false;
  bool is_bad = false;  ///< Whether it is left out because it could not be used.

  std::string name() const { return reader->name_of(position); }
};

/// A file that lies among the images.
struct SideFile {
  FileSet* files = nullptr;
  size_t index = 0;
  bool is_used = false;

  const std::string& path() const { return files->entries()[index].path; }
};

/// Where a table first has each class or group, by its number: "labels.csv:7".
using TablePlaces = std::map<int32_t, std::string>;

/// The items' targets, where those are a few numbers each. NaN is a missing one.
struct TargetTable {
  std::optional<TargetKind> kind;  ///< Arrays leave it open until all have been read.
  int64_t width = 0;
  std::vector<float> values;
  /// Whether they stand where labels would. If not, they are a copy of a carried array `targets`,
  /// and serve only to balance the splits.
  bool replace_labels = false;

  /// Returns the row's number.
  int32_t add(std::span<const double> row);
  std::span<const float> row(int32_t number) const {
    return std::span(values).subspan(number * width, width);
  }
  /// Whether two rows, each of which may be no_name, hold the same targets and miss the same.
  bool are_same(int32_t first, int32_t second) const;
};

struct Pairs;

struct Catalogue {
  std::vector<std::unique_ptr<FileSet>> file_sets;
  std::vector<std::unique_ptr<Reader>> readers;
  std::vector<Item> items;  ///< In the order in which they are best read.
  std::vector<SideFile> side_files;
  Names splits;
  Names classes;
  Names groups;
  TablePlaces class_places;
  TablePlaces group_places;
  std::vector<std::vector<std::string>> captions;
  TargetTable targets;  ///< `output_names` names them.

  std::shared_ptr<Pairs> pairs;  ///< The files of each item, if the images have masks.

  std::vector<FeatureColumn> features;  ///< Where the rows come from a table.
  std::vector<WholeArray> whole_arrays;
  std::vector<std::string> listed_classes;  ///< What --classes lists.
  std::vector<std::string> output_names;    ///< The /classes of sources that have no labels.
  std::set<std::string> dropped_arrays;     ///< The values of --drop-array that named arrays.
  bool has_group_array = false;             ///< Whether an array has given items their groups.
  Tree earlier_preprocessing;               ///< What sources that `convert` made record; else null.

  std::set<std::string> kinds;         ///< The kinds of source, which the output records.
  std::set<int32_t> declared_classes;  ///< These stay even if no item has them.
  bool pads_class_numbers = false;     ///< Whether "2" becomes "02" beside "10", to sort first.
  std::set<std::string> used_labels;   ///< The values of --labels that named arrays.
  std::set<std::string> label_arrays;  ///< The arrays that have labelled images.
  std::vector<std::string> skipped;    ///< "name: cause".

  /// The indices of the items that are not left out.
  std::vector<size_t> remaining_items() const;

  /// That of all readers, which make_catalogue() has found to agree.
  Shape numbers_shape() const { return readers.empty() ? Shape() : readers[0]->numbers_shape; }

  /// Leaves the item out, and lists it in `skipped`.
  void skip(Item& item, const std::string& cause);

  /// Skips it with `skip_bad`, and else throws InputError.
  void refuse_or_skip(Item& item, bool skip_bad, const std::string& cause, const char* fix);

  /// Adds a reader's rows from 0 on, with one of the `labels` each, or none.
  void add_rows(std::unique_ptr<Reader> reader, int64_t rows, const std::string& split,
                const std::vector<int32_t>& labels);

  /// Gives the `labels` to as many items at the end.
  void label_last_rows(const std::vector<int32_t>& labels);

  /// Declares the classes from 0 to the highest of `numbers`, and returns the labels. They are
  /// named by their numbers unless there are `names`. Throws InputError, naming `source`.
  std::vector<int32_t> numbered_labels(const std::vector<double>& numbers,
                                       const std::vector<std::string>& names,
                                       const std::string& source);
};

/// Throws InputError, with only the cause, for an array with no rows or too many to list.
void check_row_count(int64_t rows);

/// Logs one warning, "left out <what> (N): a, b, ...", unless `names` is empty.
void report_left_out(const std::string& what, const std::vector<std::string>& names);

}  // namespace convoy
