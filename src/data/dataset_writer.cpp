#include "convoy/data/dataset_writer.h"

#include <sys/stat.h>

#include <algorithm>
#include <deque>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/units.h"
#include "foreign/locate.h"
#include "statistics.h"

namespace convoy {
namespace {

constexpr int64_t bytes_per_text = 64;  // in a file, beside its characters

/// The items of `rows`, in a list with the same number for each of `total` rows.
template <class Item>
std::span<const Item> items_of(const std::vector<Item>& all, Range rows, int64_t total) {
  const int64_t each = std::ssize(all) / total;
  return std::span(all).subspan(rows.begin * each, rows.size() * each);
}

/// Returns the array for the pixels.
h5::Array add_split(h5::File& file, const SplitHeader& split, Range rows, bool deflated) {
  h5::Group group = file.make_group(split.name);
  const Range all{0, rows.size()};
  Shape shape = split.image_shape;
  shape.insert(shape.begin(), rows.size());
  if (split.image_shape.empty()) return group.make_array("tokens", shape, split.pixel_type);
  h5::Array images = group.make_array("images", shape, split.pixel_type, deflated);
  // The shape alone does not tell the layout of very small images.
  images.set_attribute("layout", "nhwc");
  if (!split.labels.empty()) {
    group.make_array("labels", {rows.size()}, DType::i32)
        .write(all, DType::i32, &split.labels[rows.begin]);
  }
  if (!split.targets.empty()) {
    const int64_t width = std::ssize(split.targets) / split.rows;
    h5::Array targets = group.make_array("targets", {rows.size(), width}, DType::f32);
    targets.write(all, DType::f32, &split.targets[rows.begin * width]);
    targets.set_attribute("kind", split.target_kind);
  }
  const auto add_texts = [&](const char* name, const std::vector<std::string>& texts, bool matrix) {
    if (texts.empty()) return;
    group.make_text_array(name, items_of(texts, rows, split.rows),
                          matrix ? std::ssize(texts) / split.rows : 0);
  };
  add_texts("names", split.names, false);
  add_texts("groups", split.groups, false);
  add_texts("captions", split.captions, true);
  return images;
}

h5::Array add_array(h5::Group& group, const ArrayFormat& format, const Shape& shape) {
  h5::Array array = group.make_raw_array(format.name, shape, format.type);
  for (const std::string& key : format.attributes.keys()) {
    array.set_attribute(key, format.attributes.at(key));
  }
  return array;
}

void write_values(h5::Array& array, const ArrayFormat& format, Range rows,
                  const std::string& values) {
  if (!format.holds_text()) return array.write_raw(rows, values.data());
  std::vector<const char*> texts;
  for (size_t at = 0; at < values.size(); at = values.find('\0', at) + 1) {
    texts.push_back(&values[at]);
  }
  ensure(std::ssize(texts) == element_count(format.row_shape), "a row has all its texts");
  array.write_raw(rows, static_cast<const void*>(texts.data()));
}

/// One whose name a split, or one of a split's arrays, has taken gets a prefix.
void add_whole_array(h5::File& file, const WholeArray& whole) {
  ArrayFormat format = whole.format;
  while (file.kind_of(format.name) != h5::Kind::missing) {
    format.name.insert(format.name.rfind('/') + 1, "other_");
  }
  const Shape& shape = format.row_shape;
  h5::Array array = add_array(file, format, shape);
  write_values(array, format, {0, shape.empty() ? 1 : shape[0]}, whole.values);
}

h5::File create_dataset_file(const PendingFile& pending, const Path& path,
                             const DatasetHeader& header) {
  h5::File file = h5::File::create(pending.temporary(), path);
  file.set_attribute("format_version", dataset_format_version);
  file.set_attribute("preprocessing", to_json(header.preprocessing));
  if (!header.classes.empty()) file.make_text_array("classes", header.classes);
  if (!header.vocabulary.empty()) file.make_text_array("vocabulary", header.vocabulary);
  return file;
}

/// An upper bound on what texts take in a file, whose heaps grow by doubling.
int64_t text_bytes(std::span<const std::string> texts) {
  int64_t bytes = 0;
  for (const std::string& text : texts) bytes += bytes_per_text + 2 * std::ssize(text);
  return bytes;
}

/// Where each shard ends, going by the size before compression.
std::vector<int64_t> shard_ends(const DatasetHeader& header, const SplitHeader& split) {
  constexpr int64_t file_bytes = 32 << 10;
  constexpr int64_t array_bytes = 4 << 10;
  constexpr int64_t label_bytes = 4;
  const int64_t pixel_bytes = byte_count(split.image_shape, split.pixel_type);
  // Noise grows a little when it is deflated, and each chunk has an entry in an index.
  int64_t row_bytes = pixel_bytes + label_bytes + (header.deflated ? pixel_bytes / 1000 + 192 : 0);
  row_bytes += std::ssize(split.targets) / split.rows * size_of(DType::f32);
  for (const ArrayFormat& array : split.arrays) {
    const int64_t texts = array.holds_text() ? element_count(array.row_shape) : 0;
    row_bytes += array.row_bytes * (texts > 0 ? 2 : 1) + texts * bytes_per_text;
  }
  const int64_t fixed =
      file_bytes + std::ssize(split.arrays) * array_bytes + text_bytes(header.classes);
  std::vector<int64_t> ends;
  int64_t used = fixed;
  for (int64_t row = 0; row < split.rows; ++row) {
    int64_t bytes = row_bytes;
    for (const auto* texts : {&split.names, &split.groups, &split.captions}) {
      bytes += text_bytes(items_of(*texts, {row, row + 1}, split.rows));
    }
    if (fixed + bytes > header.max_shard_bytes) {
      throw InputError("even a shard with only one row would take {}; raise --max-shard-size",
                       format_bytes(fixed + bytes));
    }
    if (used + bytes > header.max_shard_bytes) {
      ends.push_back(row);
      used = fixed;
    }
    used += bytes;
  }
  ends.push_back(split.rows);
  return ends;
}

Path shard_path(const Path& path, const std::string& split, size_t index) {
  return path.parent_path() /
         fmt::format("{}.{}-{:05}{}", path.stem(), split, index, path.extension());
}

/// The shards of an earlier conversion to `path`, whose main file is now at `main_file`.
std::vector<Path> shard_files_of(const Path& path, const Path& main_file) {
  std::vector<Path> files;
  try {
    const h5::File file = h5::File::open(main_file);
    for (const std::string& split : file.children()) {
      if (!file.has_array(split + "/shards")) continue;
      const int64_t count = element_count(file.array(split + "/shards").shape());
      for (int64_t index = 0; index < count; ++index)
        files.push_back(shard_path(path, split, index));
    }
  } catch (const InputError&) {  // What is absent or no dataset has no shards.
    return {};
  }
  return files;
}

/// Where a killed conversion had begun to replace a dataset in shards, puts that back. Where it had
/// all but finished, removes it.
void settle_replacement(const Path& path) {
  const bool was_replaced = std::filesystem::exists(path);
  std::vector<Path> files = shard_files_of(path, PendingFile::set_aside(path));
  files.push_back(path);
  for (const Path& file : files) {
    const Path aside = PendingFile::set_aside(file);
    if (was_replaced) {
      std::filesystem::remove(aside);
    } else if (std::filesystem::exists(aside)) {
      std::filesystem::rename(aside, link_target(file));
    }
  }
}

/// What a killed conversion to `path` left can be as large as the dataset.
void remove_leftovers(const Path& path, const DatasetHeader& header) {
  remove_abandoned_files(path.parent_path(), [&](const std::string& name) {
    const int64_t index = leading_integer(name.substr(name.rfind('-') + 1));
    return name == path.filename() ||
           std::ranges::any_of(header.splits, [&](const SplitHeader& split) {
             return name == shard_path(path, split.name, index).filename();
           });
  });
}

/// Some rows of a split. A shard's own file is open only from its first row to its last.
struct Part {
  Range rows;
  Path path;
  int64_t written = 0;
  RowsHash hash;
  std::unique_ptr<PendingFile> pending;
  std::unique_ptr<h5::File> file;
  std::unique_ptr<h5::Array> pixels;
  std::vector<h5::Array> arrays;

  void add_to(h5::File& destination, const SplitHeader& split, bool deflated) {
    pixels = std::make_unique<h5::Array>(add_split(destination, split, rows, deflated));
    h5::Group group = destination.group(split.name);
    for (const ArrayFormat& format : split.arrays) {
      Shape shape = format.row_shape;
      shape.insert(shape.begin(), rows.size());
      arrays.push_back(add_array(group, format, shape));
    }
  }
};

struct SplitState {
  std::vector<Part> parts;
  ChannelStatistics statistics;
  RowsHash hash_of_arrays;
};

void add_texts_to(Hasher& hasher, const std::vector<std::string>& texts) {
  hasher.add(fmt::to_string(texts.size()));
  for (const std::string& text : texts) hasher.add(text);
}

/// Compression and shards have no part in it. Nor have the names of the source files, which differ
/// between a folder and its archive.
std::string content_hash_of(const DatasetHeader& header, const std::deque<SplitState>& states) {
  Hasher hasher;
  add_texts_to(hasher, header.classes);
  add_texts_to(hasher, header.vocabulary);
  for (const WholeArray& array : header.arrays) hasher.add(array.values);
  for (size_t index = 0; index < states.size(); ++index) {
    const SplitHeader& split = header.splits[index];
    RowsHash rows;
    for (const Part& part : states[index].parts) rows.add(part.rows.begin, part.hash);
    hasher.add(fmt::format("{} {} {} {} {} {}", split.name, split.rows,
                           format_shape(split.image_shape), name_of(split.pixel_type), rows.hex(),
                           states[index].hash_of_arrays.hex()));
    hasher.add(split.labels.data(), std::ssize(split.labels) * int64_t{sizeof(int32_t)});
    if (!split.targets.empty()) {
      hasher.add(split.targets.data(), std::ssize(split.targets) * size_of(DType::f32));
    }
    add_texts_to(hasher, split.groups);
    add_texts_to(hasher, split.captions);
  }
  return hasher.hex();
}

void check_header(const SplitHeader& split) {
  ensure(split.rows > 0 && element_count(split.image_shape) > 0, "a split is not empty");
  for (const size_t count : {split.labels.size(), split.names.size(), split.groups.size()}) {
    ensure(count == 0 || std::cmp_equal(count, split.rows), "all rows are described, or none");
  }
}

}  // namespace

struct DatasetWriter::State {
  State(const Path& destination, DatasetHeader new_header)
      : path(destination),
        header(std::move(new_header)),
        pending(path),
        file(create_dataset_file(pending, path, header)) {
    for (const SplitHeader& split : header.splits) {
      check_header(split);
      const int64_t channels = split.image_shape.empty() ? 0 : split.image_shape.back();
      splits.push_back({header.max_shard_bytes > 0 ? list_shards(split) : add_whole(split),
                        ChannelStatistics(channels, split.pixel_type)});
    }
  }

  std::vector<Part> add_whole(const SplitHeader& split) {
    std::vector<Part> parts(1);
    parts[0].rows = {0, split.rows};
    parts[0].add_to(file, split, header.deflated);
    return parts;
  }

  std::vector<Part> list_shards(const SplitHeader& split) {
    std::vector<Part> parts;
    std::vector<std::string> names;
    const std::vector<Path> earlier = shard_files_of(path, path);
    for (const int64_t end : shard_ends(header, split)) {
      const Range rows{parts.empty() ? 0 : parts.back().rows.end, end};
      parts.push_back({rows, shard_path(path, split.name, parts.size())});
      const Path& shard = parts.back().path;
      names.push_back(shard.filename());
      if (std::filesystem::exists(shard) && !is_among(shard, earlier)) {
        throw InputError("{} exists, and is not a shard of {}; remove or rename it", shard, path);
      }
    }
    file.make_group(split.name).make_text_array("shards", names);
    return parts;
  }

  void write(const SplitHeader& split, Part& part, Range rows, const std::byte* pixels,
             std::span<const std::string> packed, std::span<const ArrayValues> values) const {
    if (!part.pixels) {
      part.pending = std::make_unique<PendingFile>(part.path);
      // A private dataset's rows must not move into a new shard that others can read.
      if (!std::filesystem::exists(part.path))
        take_over_access(part.pending->temporary(), path, S_IRUSR | S_IWUSR);
      part.file = std::make_unique<h5::File>(create_dataset_file(*part.pending, part.path, header));
      part.add_to(*part.file, split, header.deflated);
    }
    const int64_t first = rows.begin - part.rows.begin;
    if (!header.deflated)
      part.pixels->write({first, first + rows.size()}, split.pixel_type, pixels);
    for (int64_t i = 0; i < std::ssize(packed); ++i)
      part.pixels->write_deflated(first + i, packed[i]);
    const int64_t row_bytes = byte_count(split.image_shape, split.pixel_type);
    for (int64_t i = 0; i < rows.size(); ++i) {
      part.hash.add(first + i, std::span(pixels + i * row_bytes, row_bytes));
      for (size_t array = 0; array < part.arrays.size(); ++array) {
        write_values(part.arrays[array], split.arrays[array], {first + i, first + i + 1},
                     values[i].at(array));
      }
    }
    part.written += rows.size();
    if (part.written < part.rows.size()) return;
    part.pixels->set_attribute(content_hash_attribute, part.hash.hex());
    part.pixels.reset();
    part.arrays.clear();
    if (!part.file) return;
    part.file->close();
    h5::seal(part.pending->temporary(), part.path);
  }

  Path path;
  DatasetHeader header;
  PendingFile pending;
  h5::File file;
  std::deque<SplitState> splits;
};

DatasetWriter::DatasetWriter(const Path& path, DatasetHeader header) {
  const Path target = link_target(path);  // The shards belong beside it.
  settle_replacement(target);
  remove_leftovers(target, header);
  state_ = std::make_unique<State>(target, std::move(header));
}

DatasetWriter::~DatasetWriter() = default;

void DatasetWriter::write(size_t split, int64_t first_row, std::span<const std::byte> rows,
                          std::span<const std::string> packed,
                          std::span<const ArrayValues> values) {
  const SplitHeader& header = state_->header.splits.at(split);
  SplitState& state = state_->splits[split];
  const int64_t row_bytes = byte_count(header.image_shape, header.pixel_type);
  const Range all{first_row, first_row + std::ssize(rows) / row_bytes};
  ensure(std::ssize(rows) % row_bytes == 0 && all.end <= header.rows, "whole rows are written");
  ensure(std::ssize(packed) == (state_->header.deflated ? all.size() : 0), "rows come packed");
  ensure(header.arrays.empty() || std::ssize(values) == all.size(), "rows come with their arrays");
  for (Part& part : state.parts) {
    const Range shared = intersect(part.rows, all);
    if (shared.empty()) continue;
    const int64_t skipped = shared.begin - first_row;
    state_->write(header, part, shared, &rows[skipped * row_bytes],
                  packed.empty() ? packed : packed.subspan(skipped, shared.size()),
                  values.empty() ? values : values.subspan(skipped, shared.size()));
  }
  for (int64_t row = 0; row < all.size() && !header.arrays.empty(); ++row) {
    const std::string all_values = join(values[row], "");
    state.hash_of_arrays.add(first_row + row, std::as_bytes(std::span(all_values)));
  }
  for (int64_t row = 0; row < all.size() && !header.image_shape.empty(); ++row) {
    state.statistics.add(rows.subspan(row * row_bytes, row_bytes));
  }
}

void DatasetWriter::add_to_record(std::string_view key, Tree value) {
  state_->header.preprocessing.set(key, std::move(value));
  state_->file.set_attribute("preprocessing", to_json(state_->header.preprocessing));
}

void DatasetWriter::publish() {
  std::vector<PendingFile*> files;
  for (size_t index = 0; index < state_->splits.size(); ++index) {
    const SplitState& split = state_->splits[index];
    for (const Part& part : split.parts) {
      ensure(part.written == part.rows.size(), "a split has all its rows");
      if (part.pending) files.push_back(part.pending.get());
    }
    if (state_->header.splits[index].image_shape.empty()) continue;
    h5::Group group = state_->file.group(state_->header.splits[index].name);
    group.set_attribute("mean", split.statistics.means());
    group.set_attribute("std", split.statistics.deviations());
  }
  for (const WholeArray& array : state_->header.arrays) add_whole_array(state_->file, array);
  state_->file.set_attribute(content_hash_attribute,
                             content_hash_of(state_->header, state_->splits));
  state_->file.close();
  h5::seal(state_->pending.temporary(), state_->path);
  // The main file goes first and comes last, so that it never names another conversion's shards.
  std::vector<Path> earlier = shard_files_of(state_->path, state_->path);
  if (!earlier.empty()) earlier.insert(earlier.begin(), state_->path);
  files.push_back(&state_->pending);
  PendingFile::publish_together(files, earlier);
}

}  // namespace convoy
