#include "convoy/data/dataset.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <mutex>

#include "convoy/base/error.h"
#include "shards.h"
#include "split.h"

namespace convoy {
namespace {

/// What the open shards may hold together, and what HDF5 keeps for any open file.
constexpr int64_t most_open_bytes = 48 << 20;
constexpr int64_t bytes_per_open_file = 768 << 10;

/// HDF5 caches the heaps from which an open file's class names were read.
int64_t cached_name_bytes(const DatasetInfo& info) {
  constexpr int64_t most_bytes = 5 << 20;
  constexpr int64_t bytes_per_name = 96;
  int64_t bytes = 0;
  for (const std::string& name : info.classes) bytes += 2 * std::ssize(name) + bytes_per_name;
  return bytes < bytes_per_open_file / 4 ? 0 : std::min(bytes, most_bytes);
}

void require_like_first(const DatasetInfo& first, const DatasetInfo& other) {
  const auto summary = [](const DatasetInfo& info) {
    return fmt::format("{} {}{}", format_shape(info.image_shape), name_of(info.pixel_type),
                       !info.extra.shape.empty()
                           ? fmt::format(" and {}", format_shape(info.extra.shape))
                       : info.has_labels ? " with labels"
                                         : " without labels");
  };
  if (summary(other) != summary(first)) {
    throw InputError("{} holds {}, but {} holds {}; shards must be converted alike", other.name,
                     summary(other), first.name, summary(first));
  }
  if (other.classes != first.classes) {
    throw InputError(
        "{} names other classes than {}, so their labels do not match; convert them together",
        other.name, first.name);
  }
}

/// One or more shards, of which only some are open at a time.
class FileDataset final : public Dataset {
 public:
  explicit FileDataset(std::vector<DatasetLocation> shards)
      : shards_(std::move(shards)), open_(shards_.size()) {
    for (const DatasetLocation& shard : shards_) add(Split(shard).info());
    const int64_t count = std::ssize(shards_);
    const int64_t each = info_.reading_bytes + cached_name_bytes(info_) + bytes_per_open_file;
    most_open_ = std::clamp<int64_t>(most_open_bytes / each, 1, count);
    info_.reading_bytes = most_open_ * each - bytes_per_open_file;
    if (count > 1) info_.name += fmt::format(" and {}", count_of(count - 1, "more shard"));
    recent_.reserve(most_open_);
    for (int64_t index = 0; index < most_open_; ++index) open(index);
  }

  const DatasetInfo& info() const override { return info_; }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    const bool reads_images = out.find(field::image) != nullptr;
    if (reads_images) require_written();
    visit_shards(rows, [&](Split& split, Range part, int64_t done) {
      const int64_t row = first + done;
      if (reads_images) split.read_images(part, out.find(field::image, row));
      if (auto* extras = out.find(info_.extra.name, row)) {
        split.read_extras(part, extras, label_limit_);
      }
      if (auto* labels = out.find<int32_t>(field::label, row)) read_labels(split, part, labels);
      if (reads_images) return note_read(part.size());
      // A pass without images comes before the budget is known, and masks can outweigh images.
      drop_pages_now_and_then(part.size() * info_.extra_bytes());
    });
  }

  bool read_scattered(Range rows, RowBuffer& out, std::span<const int64_t> places) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    require_written();
    std::array<std::byte*, most_scattered_rows> images;
    for (int64_t i = 0; i < rows.size(); ++i) images.at(i) = out.find(field::image, places[i]);
    const std::lock_guard lock(mutex_);
    const auto [index, part] = first_part_of(rows);
    if (part.size() < rows.size()) return false;
    if (!open(index).read_scattered(part, std::span(images).first(rows.size()))) return false;
    std::array<int32_t, most_scattered_rows> labels;
    read_labels(open(index), part, labels.data());
    auto* all_labels = out.find<int32_t>(field::label);
    for (int64_t i = 0; i < rows.size(); ++i) all_labels[places[i]] = labels[i];
    note_read(rows.size());
    return true;
  }

  void require_written() override {
    if (is_written_) return;
    visit_shards({0, info_.rows},
                 [](const Split& split, Range, int64_t) { split.require_written(); });
    is_written_ = true;
  }

  void limit_labels(int64_t count) override {
    const std::lock_guard lock(mutex_);
    label_limit_ = std::min<int64_t>(count, std::numeric_limits<int32_t>::max());
  }

  void bypass_page_cache() override {
    const std::lock_guard lock(mutex_);
    bypasses_page_cache_ = true;
    for (const int64_t index : recent_) open_[index]->stop_reading_ahead();
  }

 private:
  /// Calls visit(shard, its part of `rows`, how many came before), under the lock.
  template <class Visit>
  void visit_shards(Range rows, const Visit& visit) {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    const std::lock_guard lock(mutex_);
    for (int64_t row = rows.begin; row < rows.end;) {
      const auto [index, part] = first_part_of({row, rows.end});
      visit(open(index), part, row - rows.begin);
      row += part.size();
    }
  }

  void add(const DatasetInfo& shard) {
    if (ends_.empty()) {
      info_ = shard;
      row_bytes_ = shard.row_bytes();
    } else {
      require_like_first(info_, shard);
      if (info_.stored_hash && shard.stored_hash) {
        info_.stored_hash->add(info_.rows, *shard.stored_hash);
      } else {
        info_.stored_hash.reset();
      }
      info_.rows += shard.rows;
      info_.refers_elsewhere = info_.refers_elsewhere || shard.refers_elsewhere;
      if (shard.files[0] != info_.files.back()) info_.files.push_back(shard.files[0]);
      info_.chunk_rows = std::max(info_.chunk_rows, shard.chunk_rows);
      info_.reading_bytes = std::max(info_.reading_bytes, shard.reading_bytes);
      info_.decoding_bytes = std::max(info_.decoding_bytes, shard.decoding_bytes);
    }
    ends_.push_back(info_.rows);
  }

  /// The shard that holds the first of `rows`, and those that it holds, by its own count.
  std::pair<int64_t, Range> first_part_of(Range rows) const {
    const int64_t index = std::ranges::upper_bound(ends_, rows.begin) - ends_.begin();
    const int64_t first = index > 0 ? ends_[index - 1] : 0;
    return {index, {rows.begin - first, std::min(rows.end, ends_[index]) - first}};
  }

  Split& open(int64_t index) {
    if (open_[index]) return *open_[index];
    if (std::ssize(recent_) == most_open_) {
      if (bypasses_page_cache_) open_[recent_.front()]->drop_cached_pages();
      open_[recent_.front()].reset();
      recent_.erase(recent_.begin());
    }
    auto split = std::make_unique<Split>(shards_[index]);
    if (split->info().rows != ends_[index] - (index > 0 ? ends_[index - 1] : 0)) {
      throw InputError("{} has changed since the job began", shards_[index].file);
    }
    require_like_first(info_, split->info());
    split->drop_class_names();
    if (bypasses_page_cache_) split->stop_reading_ahead();
    recent_.push_back(index);
    return *(open_[index] = std::move(split));
  }

  void read_labels(Split& split, Range rows, int32_t* labels) const {
    if (!info_.has_labels) return static_cast<void>(std::fill_n(labels, rows.size(), 0));
    std::array<double, 1024> values;
    for (int64_t first = rows.begin; first < rows.end; first += std::ssize(values)) {
      const Range part{first, std::min(rows.end, first + std::ssize(values))};
      split.read_labels(part, values.data());
      for (int64_t row = part.begin; row < part.end; ++row) {
        const double label = values[row - first];
        if (!is_label(label, label_limit_)) split.refuse_label(row, label, label_limit_);
        labels[row - rows.begin] = static_cast<int32_t>(label);
      }
    }
  }

  void note_read(int64_t rows) {
    if (bypasses_page_cache_)
      drop_pages_now_and_then(std::max(rows, info_.chunk_rows) * row_bytes_);
  }

  void drop_pages_now_and_then(int64_t bytes_read) {
    constexpr int64_t bytes_between_drops = 8 << 20;
    undropped_bytes_ += bytes_read;
    if (undropped_bytes_ < bytes_between_drops) return;
    for (const int64_t index : recent_) open_[index]->drop_cached_pages();
    undropped_bytes_ = 0;
  }

  std::vector<DatasetLocation> shards_;
  std::vector<int64_t> ends_;  // the rows up to and with each shard
  DatasetInfo info_;
  int64_t row_bytes_ = 0;
  int64_t most_open_ = 1;
  std::atomic<bool> is_written_ = false;

  std::mutex mutex_;  // Guards the members below.
  std::vector<std::unique_ptr<Split>> open_;
  std::vector<int64_t> recent_;  // the open shards, oldest first
  int64_t label_limit_ = std::numeric_limits<int32_t>::max();
  bool bypasses_page_cache_ = false;
  int64_t undropped_bytes_ = 0;
};

}  // namespace

Fields DatasetInfo::fields() const {
  Fields all{{pixel_type == DType::i32 ? field::tokens : field::image, image_shape, pixel_type}};
  if (!extra.shape.empty()) all.push_back(extra);
  all.push_back({field::label, {}, DType::i32});
  return all;
}

std::unique_ptr<Dataset> open_dataset(const DatasetLocation& location) {
  return open_datasets({location});
}

std::unique_ptr<Dataset> open_datasets(const std::vector<DatasetLocation>& parts,
                                       const Path& copies) {
  return std::make_unique<FileDataset>(find_shards(parts, copies));
}

}  // namespace convoy
