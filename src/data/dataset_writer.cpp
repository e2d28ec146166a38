#include "convoy/data/dataset_writer.h"

#include <algorithm>
#include <deque>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/samples.h"
#include "dataset_files.h"
#include "foreign/locate.h"
#include "statistics.h"

namespace convoy {
namespace {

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
  h5::Array images = group.make_array("images", shape, split.pixel_type, deflated ? 1 : 0);
  // The shape alone does not tell the layout of very small images.
  const Shape& sample = split.image_shape;
  images.set_attribute("layout", is_features(sample) ? "nc" : is_signal(sample) ? "nwc" : "nhwc");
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

/// Each shard's rows and path, going by the size before compression.
std::vector<std::pair<Range, Path>> list_shards(DatasetFiles& files, const SplitHeader& split,
                                                bool deflated) {
  constexpr int64_t label_bytes = 4;
  const int64_t pixel_bytes = byte_count(split.image_shape, split.pixel_type);
  int64_t row_bytes = (deflated ? deflated_bytes(pixel_bytes, 1) : pixel_bytes) + label_bytes;
  row_bytes += std::ssize(split.targets) / split.rows * size_of(DType::f32);
  for (const ArrayFormat& array : split.arrays) {
    const int64_t texts = array.holds_text() ? element_count(array.row_shape) : 0;
    row_bytes += array.row_bytes * (texts > 0 ? 2 : 1) + texts * bytes_per_text;
  }
  const int64_t fixed = std::ssize(split.arrays) * bytes_per_array;
  return files.list_shards(split.name, split.rows, fixed, [&](int64_t row) {
    int64_t bytes = row_bytes;
    for (const auto* texts : {&split.names, &split.groups, &split.captions}) {
      bytes += text_bytes(items_of(*texts, {row, row + 1}, split.rows));
    }
    return bytes;
  });
}

/// Some rows of a split. A shard's own file is open only from its first row to its last.
struct Part {
  Range rows;
  Path path;  // It is empty where the rows lie in the main file.
  int64_t written = 0;
  RowsHash hash;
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
  PixelStatistics statistics;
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
      : header(std::move(new_header)),
        files(destination, header, transformed(header.splits, &SplitHeader::name),
              header.has_prompts ? prompts_format_version : dataset_format_version) {
    for (const SplitHeader& split : header.splits) {
      check_header(split);
      const int64_t channels = split.image_shape.empty() ? 0 : split.image_shape.back();
      splits.push_back({header.max_shard_bytes > 0 ? add_shards(split) : add_whole(split),
                        PixelStatistics(channels, split.pixel_type)});
    }
  }

  std::vector<Part> add_whole(const SplitHeader& split) {
    std::vector<Part> parts(1);
    parts[0].rows = {0, split.rows};
    parts[0].add_to(files.main_file(), split, header.deflated);
    return parts;
  }

  std::vector<Part> add_shards(const SplitHeader& split) {
    std::vector<Part> parts;
    for (const auto& [rows, path] : list_shards(files, split, header.deflated)) {
      parts.push_back({rows, path});
    }
    return parts;
  }

  void write(const SplitHeader& split, Part& part, Range rows, const std::byte* pixels,
             std::span<const std::string> packed, std::span<const ArrayValues> values) {
    if (!part.pixels) part.add_to(files.create_shard(part.path), split, header.deflated);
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
    if (!part.path.empty()) files.close_shard(part.path);
  }

  DatasetHeader header;
  DatasetFiles files;
  std::deque<SplitState> splits;
};

DatasetWriter::DatasetWriter(const Path& path, DatasetHeader header)
    : state_(std::make_unique<State>(path, std::move(header))) {}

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
  state_->files.update_record();
}

void DatasetWriter::publish() {
  h5::File& file = state_->files.main_file();
  for (size_t index = 0; index < state_->splits.size(); ++index) {
    const SplitState& split = state_->splits[index];
    for (const Part& part : split.parts) {
      ensure(part.written == part.rows.size(), "a split has all its rows");
    }
    if (state_->header.splits[index].image_shape.empty()) continue;
    h5::Group group = file.group(state_->header.splits[index].name);
    group.set_attribute("mean", split.statistics.means());
    group.set_attribute("std", split.statistics.deviations());
  }
  for (const WholeArray& array : state_->header.arrays) add_whole_array(file, array);
  state_->files.publish(content_hash_of(state_->header, state_->splits));
}

}  // namespace convoy
