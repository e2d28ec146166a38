#include "convoy/data/dataset.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/io/read_pool.h"
#include "shards.h"
#include "stored_split.h"

namespace convoy {
namespace {

/// The shards that are open in HDF5 may hold this together, and so may the slabs of the others.
constexpr int64_t most_open_bytes = 48 << 20;

/// HDF5 caches the heaps from which an open file's class names were read.
int64_t cached_name_bytes(const DatasetInfo& info) {
  constexpr int64_t most_bytes = 5 << 20;
  constexpr int64_t bytes_per_name = 96;
  int64_t bytes = 0;
  for (const std::string& name : info.classes) bytes += 2 * std::ssize(name) + bytes_per_name;
  return bytes < bytes_per_open_file / 4 ? 0 : std::min(bytes, most_bytes);
}

void require_like_first(const DatasetInfo& first, const DatasetInfo& other) {
  if (other.arrays != first.arrays) {
    throw InputError("{} holds {}, but {} holds {}; the files of a dataset must be alike",
                     other.name, describe_fields(other.arrays), first.name,
                     describe_fields(first.arrays));
  }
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
  require_same_classes(first, other);
}

/// Counts the memory of the shards that have left the library. Those that come after the slabs have
/// reached their limit share the slabs of earlier ones.
class DirectShards {
 public:
  /// The shard must stay open as long as the others.
  void add(StoredSplit& shard) {
    const int64_t slabs = shard.slab_bytes();
    other_bytes_ += shard.info().reading_bytes - slabs + bytes_per_direct_shard;
    if (slabs == 0) return;
    if (lenders_.empty() || slab_bytes_ + slabs <= most_open_bytes) {
      lenders_.push_back(&shard);
      slab_bytes_ += slabs;
    } else {
      slab_bytes_ += shard.share_slabs_with(*lenders_[borrowers_++ % lenders_.size()]);
    }
  }

  int64_t bytes() const { return slab_bytes_ + other_bytes_; }

 private:
  std::vector<StoredSplit*> lenders_;
  size_t borrowers_ = 0;
  int64_t slab_bytes_ = 0;
  int64_t other_bytes_ = 0;
};

/// One or more shards. Those that have left the library stay open. If the others can too, threads
/// read them all freely. Otherwise only some of those are open at a time, and threads take turns.
class FileDataset final : public Dataset {
 public:
  explicit FileDataset(std::vector<DatasetLocation> shards)
      : shards_(std::move(shards)), open_(shards_.size()), undropped_bytes_(shards_.size()) {
    const int64_t count = std::ssize(shards_);
    DirectShards direct;
    int64_t each_in_library = 0;
    for (int64_t index = 0; index < count; ++index) {
      std::unique_ptr<StoredSplit> split = open_split(index);
      add(split->info());
      concurrency_ = std::min(concurrency_, split->concurrency());
      if (!split->info().stored_hash) unchecked_.push_back(index);
      if (split->is_open_in_library()) {
        each_in_library =
            std::max(each_in_library,
                     split->info().reading_bytes + cached_name_bytes(info_) + bytes_per_open_file);
        most_in_library_ =
            std::clamp<int64_t>(most_open_bytes / each_in_library, 1, ++library_shards_);
        keep_in_library(index, std::move(split));
      } else {
        direct.add(keep_open(index, std::move(split)));
      }
    }
    is_written_ = unchecked_.empty();
    // The program's reserve covers one open file.
    info_.reading_bytes =
        direct.bytes() +
        std::max<int64_t>(most_in_library_ * each_in_library - bytes_per_open_file, 0);
    if (count > 1) info_.name += fmt::format(" and {}", count_of(count - 1, "more shard"));
    if (!are_all_open() && concurrency_ == Concurrency::across_reads) {
      concurrency_ = Concurrency::none;
    }
  }

  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return concurrency_; }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    const bool reads_images = out.find(field::image) != nullptr || info_.has_only_arrays();
    if (reads_images) require_written();
    const auto lock = lock_unless_all_open();
    while (!rows.empty()) {
      const auto [index, part] = first_part_of(rows);
      open(index).read(part, out, first, label_limit_);
      if (reads_images) {
        note_read(index, part.size());
      } else {
        // A pass without images comes before the budget is known, and masks can outweigh images.
        drop_pages_now_and_then(index, part.size() * (row_bytes_ - image_bytes_));
      }
      rows.begin += part.size();
      first += part.size();
    }
  }

  bool read_scattered(Range rows, RowBuffer& out, std::span<const int64_t> places) override {
    ensure(0 <= rows.begin && rows.end <= info_.rows, "the rows lie inside the dataset");
    require_written();
    const auto [index, part] = first_part_of(rows);
    if (part.size() < rows.size()) return false;
    const auto lock = lock_unless_all_open();
    if (!open(index).read_scattered(part, out, places, label_limit_)) return false;
    note_read(index, rows.size());
    return true;
  }

  void require_written() override {
    if (is_written_) return;
    const std::lock_guard lock(mutex_);
    if (is_written_) return;
    // The nodes of a large index of chunks are read several at a time.
    constexpr int64_t many_chunks = 1024;
    const bool has_large_index =
        info_.chunk_bytes > 0 && info_.bytes() / info_.chunk_bytes > many_chunks;
    ReadPool pool({.readers = has_large_index ? ample_readers : 1}, 0);
    pool.run_here([this](int) {
      for (const int64_t index : unchecked_) require_written(index);
    });
    is_written_ = true;
  }

  void limit_labels(int64_t count) override {
    label_limit_ = std::min<int64_t>(count, std::numeric_limits<int32_t>::max());
  }

  void bypass_page_cache() override {
    const std::lock_guard lock(mutex_);
    bypasses_page_cache_ = true;
    for (const std::unique_ptr<StoredSplit>& split : open_) {
      if (split) split->stop_reading_ahead();
    }
  }

  void use_page_cache() override { bypasses_page_cache_ = false; }

 private:
  bool are_all_open() const { return most_in_library_ == library_shards_; }
  int64_t open_shards() const { return std::ssize(shards_) - library_shards_ + most_in_library_; }

  std::unique_lock<std::mutex> lock_unless_all_open() {
    return are_all_open() ? std::unique_lock<std::mutex>() : std::unique_lock(mutex_);
  }

  void require_written(int64_t index) {
    const StoredSplit& split = open(index);
    if (split.is_open_in_library()) return split.require_written();
    StoredSplit::open(shards_[index], std::ssize(shards_))->require_written();
  }

  void add(const DatasetInfo& shard) {
    if (ends_.empty()) {
      info_ = shard;
      row_bytes_ = shard.row_bytes();
      image_bytes_ = shard.image_bytes();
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
      info_.decoding_bytes = std::max(info_.decoding_bytes, shard.decoding_bytes);
      info_.scratch_bytes = std::max(info_.scratch_bytes, shard.scratch_bytes);
      info_.is_compressed = info_.is_compressed || shard.is_compressed;
    }
    ends_.push_back(info_.rows);
  }

  /// The shard that holds the first of `rows`, and those that it holds, by its own count.
  std::pair<int64_t, Range> first_part_of(Range rows) const {
    const int64_t index = std::ranges::upper_bound(ends_, rows.begin) - ends_.begin();
    const int64_t first = index > 0 ? ends_[index - 1] : 0;
    return {index, {rows.begin - first, std::min(rows.end, ends_[index]) - first}};
  }

  std::unique_ptr<StoredSplit> open_split(int64_t index) const {
    const int64_t count = std::ssize(shards_);
    auto split = StoredSplit::open(shards_[index], count);
    if (count > 1)
      split->leave_library(has_descriptors_for(count * (1 + std::ssize(split->info().arrays) / 2)));
    return split;
  }

  void close_oldest() {
    if (bypasses_page_cache_) open_[recent_.front()]->drop_cached_pages();
    open_[recent_.front()].reset();
    recent_.erase(recent_.begin());
  }

  StoredSplit& keep_open(int64_t index, std::unique_ptr<StoredSplit> split) {
    split->drop_class_names();
    if (bypasses_page_cache_) split->stop_reading_ahead();
    return *(open_[index] = std::move(split));
  }

  StoredSplit& keep_in_library(int64_t index, std::unique_ptr<StoredSplit> split) {
    while (std::ssize(recent_) >= most_in_library_) close_oldest();
    recent_.push_back(index);
    return keep_open(index, std::move(split));
  }

  StoredSplit& open(int64_t index) {
    if (open_[index]) return *open_[index];
    if (std::ssize(recent_) == most_in_library_) close_oldest();
    std::unique_ptr<StoredSplit> split = open_split(index);
    if (split->info().rows != ends_[index] - (index > 0 ? ends_[index - 1] : 0)) {
      throw InputError("{} has changed since the job began", shards_[index].file);
    }
    require_like_first(info_, split->info());
    return keep_in_library(index, std::move(split));
  }

  void note_read(int64_t index, int64_t rows) {
    if (!bypasses_page_cache_) return;
    drop_pages_now_and_then(index, std::max(rows, info_.chunk_rows) * row_bytes_);
  }

  void drop_pages_now_and_then(int64_t index, int64_t bytes_read) {
    constexpr int64_t most_undropped_bytes = 8 << 20;
    if ((undropped_bytes_[index] += bytes_read) <= most_undropped_bytes / open_shards()) return;
    undropped_bytes_[index] = 0;
    open_[index]->drop_cached_pages();
  }

  std::vector<DatasetLocation> shards_;
  std::vector<int64_t> ends_;       // the rows up to and with each shard
  std::vector<int64_t> unchecked_;  // the shards that `convert` does not vouch for
  DatasetInfo info_;
  Concurrency concurrency_ = Concurrency::across_reads;
  int64_t row_bytes_ = 0;
  int64_t image_bytes_ = 0;
  int64_t library_shards_ = 0;   // So many shards need the library,
  int64_t most_in_library_ = 0;  // and so many of those are open at a time.

  std::mutex mutex_;  // It guards the next two, which change only if not all shards stay open.
  std::vector<std::unique_ptr<StoredSplit>> open_;
  std::vector<int64_t> recent_;  // the shards that are open in the library, oldest first

  std::atomic<bool> is_written_ = false;
  std::atomic<int64_t> label_limit_ = std::numeric_limits<int32_t>::max();
  std::atomic<bool> bypasses_page_cache_ = false;
  std::vector<std::atomic<int64_t>> undropped_bytes_;  // for each shard
};

}  // namespace

Fields DatasetInfo::fields() const {
  Fields all;
  const char* first = pixel_type == DType::i32 ? field::tokens : field::image;
  if (!has_only_arrays()) all.push_back({first, image_shape, pixel_type});
  if (!extra.shape.empty()) all.push_back(extra);
  append(all, arrays);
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
