#include "convoy/data/array_writer.h"

#include <algorithm>
#include <deque>

#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "dataset_files.h"
#include "foreign/array_names.h"

namespace convoy {
namespace {

/// Appends rows to the arrays of one split, in the main file or in one shard after another.
class ArraySplitWriter {
 public:
  ArraySplitWriter(DatasetFiles& files, const DatasetHeader& header, const SplitHeader& split,
                   Fields fields)
      : files_(files), name_(split.name), fields_(std::move(fields)), columns_(fields_.size()) {
    constexpr int64_t bytes_per_chunk = 16 << 10;
    constexpr int64_t chunks_per_write = 16;
    const int64_t row_bytes = bytes_in_row(fields_);
    const int64_t chunk_rows = std::max<int64_t>(bytes_per_chunk / row_bytes, 1);
    rows_per_write_ = chunk_rows > 1 ? chunk_rows * chunks_per_write : 1;
    deflated_rows_ = header.deflated ? chunk_rows : 0;
    parts_ = {{Range{0, split.rows}, Path()}};
    if (header.max_shard_bytes == 0) return;
    const int64_t count = std::ssize(fields_);
    const int64_t chunk_bytes = deflated_bytes(chunk_rows * row_bytes, count);
    const int64_t each = header.deflated ? ceil_div(chunk_bytes, chunk_rows) : row_bytes;
    const int64_t fixed = count * bytes_per_array + (header.deflated ? chunk_bytes : 0);
    parts_ = files.list_shards(name_, split.rows, fixed, [&](int64_t) { return each; });
  }

  void append(std::span<const std::string> row) {
    const auto& [rows, shard] = parts_.at(part_);
    if (next_row_ == rows.begin) start_part(shard, rows.size());
    for (size_t i = 0; i < columns_.size(); ++i) {
      ensure(std::ssize(row[i]) == fields_[i].bytes(), "a row has all its values");
      columns_[i].waiting += row[i];
      columns_[i].part_hash.add(next_row_ - rows.begin, std::as_bytes(std::span(row[i])));
    }
    ++next_row_;
    if (++waiting_rows_ == rows_per_write_ || next_row_ == rows.end) flush(next_row_ - rows.begin);
    if (next_row_ == rows.end) end_part(shard, rows.begin);
  }

  /// Compression and shards have no part in the hash.
  void add_to(Hasher& hasher) const {
    ensure(part_ == parts_.size(), "a split has all its rows");
    for (size_t i = 0; i < columns_.size(); ++i) {
      hasher.add(fmt::format("{} {} {} {}", name_, next_row_, describe_field(fields_[i]),
                             columns_[i].hash.hex()));
    }
  }

 private:
  struct Column {
    std::unique_ptr<h5::Array> array;
    std::string waiting;  // rows that are still to be written
    RowsHash part_hash;
    RowsHash hash;
  };

  void start_part(const Path& shard, int64_t rows) {
    h5::File& file = shard.empty() ? files_.main_file() : files_.create_shard(shard);
    h5::Group group = file.make_group(fmt::format("{}/{}", name_, named_arrays_group));
    for (size_t i = 0; i < columns_.size(); ++i) {
      Shape shape = fields_[i].shape;
      shape.insert(shape.begin(), rows);
      columns_[i].array = std::make_unique<h5::Array>(group.make_array(
          fields_[i].name, shape, fields_[i].dtype, std::min(deflated_rows_, rows)));
    }
  }

  void flush(int64_t end) {
    for (size_t i = 0; i < columns_.size(); ++i) {
      Column& column = columns_[i];
      column.array->write({end - waiting_rows_, end}, fields_[i].dtype, column.waiting.data());
      column.waiting.clear();
    }
    waiting_rows_ = 0;
  }

  void end_part(const Path& shard, int64_t first_row) {
    for (Column& column : columns_) {
      column.array->set_attribute(content_hash_attribute, column.part_hash.hex());
      column.array.reset();
      column.hash.add(first_row, std::exchange(column.part_hash, {}));
    }
    if (!shard.empty()) files_.close_shard(shard);
    ++part_;
  }

  DatasetFiles& files_;
  std::string name_;
  Fields fields_;
  std::vector<Column> columns_;
  std::vector<std::pair<Range, Path>> parts_;  // The path is empty for the main file.
  int64_t rows_per_write_ = 1;
  int64_t deflated_rows_ = 0;
  size_t part_ = 0;
  int64_t next_row_ = 0;
  int64_t waiting_rows_ = 0;
};

}  // namespace

struct ArrayWriter::State {
  State(const Path& path, DatasetHeader new_header)
      : header(std::move(new_header)),
        files(path, header, transformed(header.splits, &SplitHeader::name), arrays_format_version) {
  }

  DatasetHeader header;
  DatasetFiles files;
  std::deque<ArraySplitWriter> splits;
};

ArrayWriter::ArrayWriter(const Path& path, DatasetHeader header, std::vector<Fields> arrays)
    : state_(std::make_unique<State>(path, std::move(header))) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    state_->splits.emplace_back(state_->files, state_->header, state_->header.splits.at(i),
                                std::move(arrays[i]));
  }
}

ArrayWriter::~ArrayWriter() = default;

void ArrayWriter::append(size_t split, std::span<const std::string> row) {
  state_->splits.at(split).append(row);
}

void ArrayWriter::publish() {
  Hasher hasher;
  for (const ArraySplitWriter& split : state_->splits) split.add_to(hasher);
  state_->files.publish(hasher.hex());
}

}  // namespace convoy
