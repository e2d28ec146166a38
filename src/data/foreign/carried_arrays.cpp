#include "convoy/data/foreign/carried_arrays.h"

#include <algorithm>
#include <set>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/data/describe.h"
#include "convoy/data/foreign/names.h"
#include "locate.h"
#include "shards.h"
#include "split.h"

namespace convoy {
namespace {

using IsDropped = std::function<bool(const std::string&, const std::string&)>;

constexpr int64_t most_whole_array_bytes = 64 << 20;

std::string from_root(const std::string& path) {
  return Path(path).lexically_normal().relative_path();
}

/// Without MATLAB's own records, the dimensions that netCDF stores as empty arrays, and the
/// summaries of cases, which hold only for the rows that they were made of.
std::vector<std::string> arrays_of(const h5::File& file) {
  std::vector<std::string> paths = file.descendants();
  std::erase_if(paths, [&](const std::string& path) {
    if (path.starts_with('#') || !file.has_array(path)) return true;
    const Path group = Path(path).parent_path();
    if (group.filename() == "summary" && !file.group(group).text_attribute("image_hash").empty()) {
      return true;
    }
    return file.array(path).text_attribute("NAME").starts_with("This is a netCDF dimension");
  });
  return paths;
}

bool can_be_copied(const h5::Array& array) {
  return element_count(array.shape()) > 0 &&
         (array.holds_text() || !array.serialised_type().empty());
}

std::string joined_texts(const Tree& texts) {
  std::string joined;
  for (const Tree& text : texts.items()) joined += text.text() + '\0';
  return joined;
}

/// With the attributes that say what its numbers mean.
ArrayFormat format_of_array(const h5::Array& array, const std::string& name,
                            const Shape& row_shape) {
  ArrayFormat format{.name = name,
                     .row_shape = row_shape,
                     .type = array.holds_text() ? "" : array.serialised_type(),
                     .row_bytes = element_count(row_shape) * array.storage().value_bytes};
  for (const char* key :
       {"scale_factor", "add_offset", "_FillValue", "missing_value", "no_class"}) {
    const std::vector<double> numbers = numbers_in_attribute(array, key);
    if (!numbers.empty()) format.attributes.set(key, Tree::list_of(numbers));
  }
  for (const char* key : {"units", "kind"}) {
    const Tree text = array.attribute(key);
    if (text.is(Tree::Kind::text)) format.attributes.set(key, text);
  }
  return format;
}

/// The images of one shard of a split.
struct ImageRows {
  explicit ImageRows(const DatasetLocation& shard)
      : file(open_dataset_file(shard.file)),
        arrays(find_arrays(file, shard)),
        images(file.array(arrays.images)),
        is_fuel(!fuel_splits(file).empty()) {
    if (!images.is_ragged()) axes = Split(shard).axes();
    stored_rows = images.shape().at(axes ? axes->sample_axis() : 0);
  }

  h5::File file;
  Arrays arrays;
  h5::Array images;
  bool is_fuel;
  std::optional<AxisOrder> axes;  ///< Nothing for images of varying size.
  int64_t stored_rows = 0;
};

/// How an array holds a row for each image.
struct RowOrdering {
  size_t axis = 0;
  std::optional<AxisOrder> map;  ///< For a mask or a map.
};

std::optional<RowOrdering> find_rows(const h5::Array& array, const ImageRows& images) {
  const Shape& shape = array.shape();
  if (array.text_attribute("CLASS") == "DIMENSION_SCALE") {
    const bool is_of_rows = is_among(array.place().path, images.images.scales());
    if (images.is_fuel || !is_of_rows) return std::nullopt;
  }
  if (images.axes && array.holds_numbers()) {
    std::optional<AxisOrder> map = images.axes->order_of_maps(shape);
    if (map && shape[map->sample_axis()] == images.stored_rows &&
        images.axes->lines_up_with(*map)) {
      return RowOrdering{map->sample_axis(), map};
    }
  }
  if (!shape.empty() && shape[0] == images.stored_rows) return RowOrdering{};
  const bool is_from_matlab = !images.images.attribute("MATLAB_class").is(Tree::Kind::null);
  const bool may_lie_last =
      shape.size() > 1 && array.holds_numbers() && (shape[0] == 1 || is_from_matlab);
  if (may_lie_last && shape.back() == images.stored_rows) return RowOrdering{shape.size() - 1};
  return std::nullopt;
}

/// Only one shard's file is open at a time.
class StoredRowArray final : public RowArray {
 public:
  void add_shard(const h5::Array& array, const std::string& name, const RowOrdering& order,
                 const RowChoice& choice, const std::optional<AxisOrder>& images) {
    const int64_t count = choice.count(array.shape()[order.axis]);
    array.require_written(choice.reach(count), order.axis);
    const ArrayFormat own = format_of_array(array, name, row_shape_of(array, order));
    if (shards_.empty()) {
      format = own;
      origin = array.place().name();
      path = array.place().path;
      holds_reals = array.holds_reals() || own.attributes.has("scale_factor");
      if (order.map && images) {
        image_extents.assign(images->image_shape().begin(), images->image_shape().end() - 1);
      }
    } else if (own.type != format.type || own.row_shape != format.row_shape) {
      array.place().fail("its type or shape differs from that of {}", origin);
    }
    if (format.holds_text()) measure_texts(array);
    shards_.push_back({array.place(), order, choice, {rows(), rows() + count}});
  }

  int64_t rows() const { return shards_.empty() ? 0 : shards_.back().rows.end; }

  std::string read(int64_t row) override {
    const Range stored = open_at(row);
    if (format.holds_text()) return joined_texts(array_->read_list(stored));
    std::string values(format.row_bytes, '\0');
    const RowOrdering& order = open_->order;
    array_->read_raw(stored, values.data(), order.axis);
    if (!order.map || order.map->is_plain()) return values;
    std::string turned = values;
    order.map->reorder(reinterpret_cast<const std::byte*>(values.data()), 1,
                       array_->storage().value_bytes, reinterpret_cast<std::byte*>(turned.data()));
    return turned;
  }

  std::string read_as_text(int64_t row) override {
    const Range stored = open_at(row);
    if (open_->order.axis > 0) {
      double number = 0;
      array_->read(stored, &number, open_->order.axis);
      return format_real(number);
    }
    const Tree values = array_->read_list(stored);
    if (values.items().empty()) return "";
    const Tree& value = values.items()[0];
    if (value.is(Tree::Kind::text)) return value.text();
    return value.is(Tree::Kind::real) ? format_real(value.real()) : fmt::to_string(value.integer());
  }

 private:
  struct Shard {
    h5::Place place;
    RowOrdering order;
    RowChoice choice;
    Range rows;
  };

  static Shape row_shape_of(const h5::Array& array, const RowOrdering& order) {
    Shape row = order.map ? order.map->image_shape() : array.shape();
    if (!order.map) row.erase(row.begin() + static_cast<int64_t>(order.axis));
    row.resize(array.shape().size() - 1);  // A mask may have no channel axis.
    if (element_count(row) <= input_limit::sample_values / array.storage().value_bytes) return row;
    array.place().fail("its rows are too large to copy; leave it out with --drop-array");
  }

  void measure_texts(const h5::Array& array) {
    int64_t longest = 0;
    const int64_t step = ceil_div(4096, element_count(format.row_shape));
    for (int64_t first = 0; first < array.shape()[0]; first += step) {
      const Tree texts = array.read_list({first, std::min(first + step, array.shape()[0])});
      for (const Tree& text : texts.items()) longest = std::max(longest, std::ssize(text.text()));
    }
    format.row_bytes = std::max(format.row_bytes, element_count(format.row_shape) * (longest + 1));
  }

  /// Opens the shard that holds `row`, and returns its place there.
  Range open_at(int64_t row) {
    const Shard& shard = *std::ranges::upper_bound(shards_, row, {},
                                                   [](const Shard& each) { return each.rows.end; });
    if (&shard != open_) {
      array_.reset();
      array_.emplace(open_dataset_file(shard.place.file).array(shard.place.path));
      open_ = &shard;
    }
    return shard.choice.run_at({row - shard.rows.begin, row - shard.rows.begin + 1});
  }

  std::vector<Shard> shards_;
  const Shard* open_ = nullptr;
  std::optional<h5::Array> array_;
};

class ArrayFinder {
 public:
  ArrayFinder(const std::vector<DatasetLocation>& splits, const IsDropped& is_dropped)
      : is_dropped_(is_dropped), file_(open_dataset_file(splits.front().file)) {
    for (const std::string& path : stray_images_of(splits.front())) taken_.insert(from_root(path));
    for (const DatasetLocation& split : splits) names_.push_back(split.split);
    for (const DatasetLocation& split : splits) add_split(split);
    for (const std::string& path : arrays_of(file_)) add_whole(path);
  }

  CarriedArrays result;

 private:
  bool is_of_split(const std::string& path, const std::string& split, bool is_fuel) const {
    const std::string top = path.substr(0, path.find('/'));
    if (contains(path, "/") && is_among(top, names_)) return top == split;
    return is_fuel || split_named_in(path) == split || (names_.size() == 1 && !is_split_name(path));
  }

  /// An integer `targets` in a split's group serves as the labels, but may be meant for regression.
  static bool is_images_or_labels(const std::string& path, const ImageRows& images) {
    return path == from_root(images.arrays.images) ||
           (path == from_root(images.arrays.labels) && path != images.arrays.name + "/targets") ||
           (path == "classes" && images.arrays.labels != "/classes");
  }

  void add_split(const DatasetLocation& split) {
    std::map<std::string, std::unique_ptr<StoredRowArray>> found;
    int64_t rows = 0;
    for (const DatasetLocation& shard : find_shards({split})) {
      const ImageRows images(shard);
      rows += images.arrays.image_rows.count(images.stored_rows);
      const std::string folder = Path(from_root(images.arrays.images)).remove_filename();
      for (const std::string& path : arrays_of(images.file)) {
        if (is_images_or_labels(path, images)) {
          taken_.insert(path);
          continue;
        }
        if (!is_of_split(path, split.split, images.is_fuel)) continue;
        const h5::Array array = images.file.array(path);
        const std::optional<RowOrdering> order = find_rows(array, images);
        if (!order || !can_be_copied(array)) continue;
        taken_.insert(path);
        std::string name =
            without_split_word(path.substr(path.starts_with(folder) ? folder.size() : 0));
        if (is_dropped_(path, name)) continue;
        if (found.contains(name) && found[name]->rows() == rows) name = replace_all(path, "/", "_");
        if (!found.contains(name)) found[name] = std::make_unique<StoredRowArray>();
        found[name]->add_shard(array, name, *order, images.arrays.image_rows, images.axes);
      }
    }
    for (auto& [name, array] : found) {
      if (array->rows() == rows) {
        result.by_split[split.split].push_back(std::move(array));
      } else {
        result.left_out.push_back(fmt::format("{}, which other shards lack", array->origin));
      }
    }
  }

  void add_whole(const std::string& path) {
    if (taken_.contains(path) || path.ends_with("/shards") || is_dropped_(path, path)) return;
    const h5::Array array = file_.array(path);
    const Shape& shape = array.shape();
    // Fuel's other arrays describe its own rows, and so does what lies in a split that is not
    // converted.
    const bool is_of_other_rows =
        !fuel_splits(file_).empty() ||
        (is_split_name(path) && std::ranges::none_of(names_, [&](const std::string& split) {
           return is_of_split(path, split, false);
         }));
    if (is_of_other_rows || !can_be_copied(array) ||
        element_count(shape) * array.storage().value_bytes > most_whole_array_bytes) {
      result.left_out.push_back('/' + path);
      return;
    }
    WholeArray whole{format_of_array(array, path, shape)};
    whole.values = array.holds_text() ? joined_texts(array.read_list())
                                      : std::string(whole.format.row_bytes, '\0');
    if (!array.holds_text())
      array.read_raw({0, shape.empty() ? 1 : shape[0]}, whole.values.data(), 0);
    whole.format.row_bytes = std::ssize(whole.values);
    result.whole.push_back(std::move(whole));
  }

  const IsDropped& is_dropped_;
  h5::File file_;
  std::vector<std::string> names_;  // of the splits
  std::set<std::string> taken_;     // the paths that are not to be copied whole
};

}  // namespace

CarriedArrays find_carried_arrays(const std::vector<DatasetLocation>& splits,
                                  const IsDropped& is_dropped) {
  return std::move(ArrayFinder(splits, is_dropped).result);
}

bool has_fields_for_labels(const Path& file, const std::string& asked) {
  const std::vector<std::string> paths = find_fields(open_dataset_file(file), asked);
  return std::ranges::any_of(paths, [&](const std::string& path) {
    return !asked.empty() || is_field_name(Path(path).filename());
  });
}

std::optional<AxisOrder> axes_of_images(const DatasetLocation& split) {
  return ImageRows(find_shards({split}).front()).axes;
}

std::unique_ptr<RowArray> open_field_file(const Path& file, const std::string& array,
                                          const std::string& split, int64_t rows,
                                          const AxisOrder& images) {
  const h5::File opened = open_dataset_file(file);
  std::vector<std::string> paths = find_fields(opened, array);
  if (paths.size() > 1 || array.empty()) {
    std::erase_if(paths, [&](const std::string& path) {
      return is_split_name(path) && split_named_in(path) != split;
    });
  }
  if (paths.empty()) return nullptr;
  if (paths.size() > 1) {
    throw InputError(
        "{0} has several arrays that could be the targets: {1}; name one, as in --labels {0}:{2}",
        file, join_first(paths), paths[0]);
  }
  const h5::Array stored = opened.array(paths[0]);
  RowOrdering order;
  if (const auto map = images.order_of_maps(stored.shape()); map && images.lines_up_with(*map)) {
    order = {map->sample_axis(), map};
  }
  if (stored.shape()[order.axis] != rows) {
    stored.place().fail("its shape is {}, but it needs a row for each of {}",
                        format_shape(stored.shape()), count_of(rows, "image"));
  }
  auto field = std::make_unique<StoredRowArray>();
  field->add_shard(stored, without_split_word(Path(paths[0]).filename()), order, {}, images);
  return field;
}

}  // namespace convoy
