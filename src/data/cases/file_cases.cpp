// The cases of one or more shards, as one dataset.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>

#include "case_shard.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "foreign/locate.h"
#include "shards.h"
#include "summary_pass.h"

namespace convoy {
namespace {

std::string describe_format(const CaseFormat& format) {
  std::string images =
      fmt::format("{} with {} of {}", format.axes == 3 ? "volumes" : "images",
                  count_of(format.channels, "channel"), name_of(format.pixel_type));
  if (format.extra.name != field::targets) return images;
  return fmt::format("{} and {}", images, count_of(format.extra.shape[0], "target"));
}

void require_same_format(const CaseShard& first, const CaseShard& other) {
  if (describe_format(other.format) == describe_format(first.format)) return;
  throw InputError("{} holds {}, but {} holds {}; shards must be converted alike", other.info.name,
                   describe_format(other.format), first.info.name, describe_format(first.format));
}

class FileCases final : public StoredCases {
 public:
  explicit FileCases(std::vector<DatasetLocation> locations) : locations_(std::move(locations)) {
    const int64_t count = std::ssize(locations_);
    for (const DatasetLocation& location : locations_) add(CaseShard::open(location, count));
    if (count > 1) info_.name += fmt::format(" and {}", count_of(count - 1, "more shard"));
    has_stored_summaries_ =
        std::ranges::all_of(shards_, [](const auto& shard) { return shard->summaries != nullptr; });
    if (has_stored_summaries_) gather_stored_summaries();
    is_written_ = is_summarised_ = has_stored_summaries_;
    describe_memory();
  }

  const CaseFormat& format() const override { return shards_[0]->format; }
  int64_t count() const override { return info_.rows; }
  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return Concurrency::across_reads; }
  Extents grain() const override { return shards_[0]->grain(); }

  const Case& at(int64_t index) const override {
    const auto [shard, own] = find(index);
    return shard.cases[own];
  }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    const auto [shard, own] = find_box(index, box);
    shard.read_image(own, box, out);
    note_read(shard, positions_in(box.size) * format().pixel_bytes());
  }

  void read_extra(int64_t index, const Box& box, std::byte* out) override {
    ensure(!format().extra.name.empty(), "the cases have an extra");
    const auto [shard, own] = find_box(index, box);
    shard.read_extra(own, box, label_limit_, out);
    note_read(shard, positions_in(box.size) * format().extra_bytes());
  }

  ReadCost cost_of(const Extents& size) const override {
    ReadCost cost;
    for (const auto& shard : shards_) {
      Extents inside{};
      std::ranges::transform(size, shard->largest, inside.begin(), std::ranges::min);
      cost = cost.either(shard->cost_of(inside));
    }
    return cost;
  }

  void require_written() override {
    if (is_written_) return;
    const std::lock_guard lock(written_mutex_);
    if (is_written_) return;
    for (const DatasetLocation& location : locations_) {
      CaseShard::open(location, std::ssize(locations_))->require_written();
    }
    is_written_ = true;
  }

  void limit_labels(int64_t count) override { label_limit_ = count; }

  void bypass_page_cache() override {
    bypasses_page_cache_ = true;
    for (const auto& shard : shards_) shard->stop_reading_ahead();
  }

  void use_page_cache() override { bypasses_page_cache_ = false; }

  void summarise() override {
    if (is_summarised_) return;
    const std::lock_guard lock(summary_mutex_);
    if (is_summarised_) return;
    statistics_.resize(count() * format().channels);
    foreground_.resize(has_masks() ? sample_starts_.back() : 0);
    values_.assign(ceil_div(sample_starts_.back(), value_stride()) * format().channels, NAN);
    totals_ = read_all([&](int64_t index, const CaseSummary& summary) {
      std::ranges::copy(summary.channels, &statistics_[index * format().channels]);
      if (has_masks()) std::ranges::copy(summary.foreground, &foreground_[sample_starts_[index]]);
      keep_some_values(index, summary.values, values_);
    });
    is_summarised_ = true;
  }

  std::span<const ChannelStatistics> statistics(int64_t index) override {
    summarise();
    return std::span(statistics_).subspan(index * format().channels, format().channels);
  }

  std::optional<Extents> foreground_position(int64_t index, uint64_t random) override {
    if (!has_masks()) return std::nullopt;
    summarise();
    const Extents& extents = at(index).extents;
    const auto place = static_cast<int64_t>(random % sample_size(extents));
    int32_t position = 0;
    if (has_stored_summaries_) {
      const int64_t row = stored_sample_of(index).begin + place;
      find(index).shard.summaries->foreground.read({row, row + 1}, DType::i32, &position);
    } else {
      position = foreground_[sample_starts_[index] + place];
    }
    if (position < 0) return std::nullopt;
    return Extents{position / extents[2] / extents[1], position / extents[2] % extents[1],
                   position % extents[2]};
  }

  std::vector<double> class_positions() override {
    if (!has_masks()) return {};
    summarise();
    std::vector<double> counts = totals_.class_positions;
    counts.resize(std::max(counts.size(), info_.classes.size()));
    return counts;
  }

  std::vector<float> foreground_values() override {
    summarise();
    std::vector<float> kept = has_stored_summaries_ ? read_stored_values() : values_;
    std::erase_if(kept, [](float value) { return std::isnan(value); });
    return kept;
  }

  std::string content_hash(bool distrusts) override {
    summarise();
    const SummaryTotals totals =
        has_stored_summaries_ && distrusts ? read_all([](int64_t, const CaseSummary&) {}) : totals_;
    Hasher hasher;
    hasher.add(totals.images.hex());
    if (!format().extra.name.empty()) hasher.add(totals.extras.hex());
    return hasher.hex();
  }

 private:
  /// A shard, and a case's index in it.
  struct Place {
    CaseShard& shard;
    int64_t index;
  };

  bool has_masks() const { return format().extra.name == field::mask; }

  Place find(int64_t index) const {
    ensure(0 <= index && index < info_.rows, "the case exists");
    const int64_t shard = std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
    return {*shards_[shard], index - firsts_[shard]};
  }

  Place find_box(int64_t index, const Box& box) {
    require_written();
    const Place place = find(index);
    for (size_t axis = 0; axis < 3; ++axis) {
      ensure(box.corner[axis] >= 0 && box.size[axis] > 0 &&
                 box.along(axis).end <= place.shard.cases[place.index].extents[axis],
             "the box lies inside the case");
    }
    return place;
  }

  void add(std::unique_ptr<CaseShard> shard) {
    const DatasetInfo& own = shard->info;
    if (shards_.empty()) {
      info_ = own;
    } else {
      require_same_format(*shards_[0], *shard);
      require_same_classes(info_, own);
      if (own.files[0] != info_.files.back()) info_.files.push_back(own.files[0]);
      info_.reading_bytes += own.reading_bytes;
      info_.is_compressed = info_.is_compressed || own.is_compressed;
      info_.refers_elsewhere = info_.refers_elsewhere || own.refers_elsewhere;
    }
    const int64_t count = std::ssize(locations_);
    if (count > 1) {
      info_.reading_bytes += shard->leave_library(has_descriptors_for(count))
                                 ? bytes_per_direct_shard
                                 : bytes_per_open_file;
    }
    firsts_.push_back(info_.rows);
    for (Case& each : shard->cases) add(each, shard->format);
    shard->info.classes = std::vector<std::string>();  // Many shards may have many names.
    shards_.push_back(std::move(shard));
  }

  void add(Case& added, const CaseFormat& own) {
    if (added.name.empty()) added.name = fmt::format("row {}", info_.rows);
    ++info_.rows;
    const int64_t positions = positions_in(added.extents);
    info_.case_bytes =
        checked_add(info_.case_bytes, positions * (own.pixel_bytes() + own.extra_bytes()));
    info_.reading_bytes += int64_t{sizeof added + 4 * sizeof(int64_t)} + std::ssize(added.name);
    sample_starts_.push_back(sample_starts_.back() + sample_size(added.extents));
    if (positions <= most_positions_) return;
    most_positions_ = positions;
    info_.pixel_type = own.pixel_type;
    info_.image_shape = own.image_shape(added.extents);
    info_.extra = own.extra_field(added.extents);
  }

  void gather_stored_summaries() {
    for (size_t shard = 0; shard < shards_.size(); ++shard) {
      StoredSummaries& stored = *shards_[shard]->summaries;
      append(statistics_, std::exchange(stored.statistics, {}));
      totals_.add(firsts_[shard], stored.totals);
    }
    info_.stored_hash = totals_.images;
  }

  void describe_memory() {
    const int64_t channels = format().channels;
    info_.reading_bytes += 2 * count() * channels * int64_t{sizeof(ChannelStatistics)};
    info_.summarising_bytes = SummaryPass(*this).bytes();
    if (has_stored_summaries_) return;
    const int64_t samples = sample_starts_.back();
    info_.reading_bytes += (has_masks() ? samples * size_of(DType::i32) : 0) +
                           ceil_div(samples, value_stride()) * channels * size_of(DType::f32);
  }

  /// Calls use() with each case's summary, and returns their totals.
  SummaryTotals read_all(const std::function<void(int64_t, const CaseSummary&)>& use) {
    constexpr int64_t least_slow_bytes = 256 << 20;
    constexpr int64_t most_page_cache_bytes = int64_t{1} << 30;
    require_written();
    if (info_.bytes() > least_slow_bytes) {
      log_info("reading all {} of {} to summarise its cases", format_bytes(info_.bytes()),
               info_.name);
    }
    const bool bypassed = bypasses_page_cache_;
    bypasses_page_cache_ = bypassed || info_.bytes() > most_page_cache_bytes;
    SummaryTotals totals;
    SummaryPass(*this).run([&](int64_t index, const CaseSummary& summary) {
      totals.add(index, at(index), summary);
      use(index, summary);
    });
    bypasses_page_cache_ = bypassed;
    return totals;
  }

  /// Only one of so many sampled positions keeps its values in memory.
  int64_t value_stride() const {
    constexpr int64_t most_values = 1 << 20;
    return ceil_div(sample_starts_.back() * format().channels, most_values);
  }

  void keep_some_values(int64_t index, std::span<const float> values,
                        std::vector<float>& kept) const {
    const int64_t channels = format().channels;
    const int64_t stride = value_stride();
    const int64_t first = sample_starts_[index];
    for (int64_t i = round_up(first, stride); i < sample_starts_[index + 1]; i += stride) {
      std::copy_n(&values[(i - first) * channels], channels, &kept[i / stride * channels]);
    }
  }

  /// The rows of a case's sample in its shard's arrays.
  Range stored_sample_of(int64_t index) const {
    const int64_t before_shard = sample_starts_[index - find(index).index];
    return {sample_starts_[index] - before_shard, sample_starts_[index + 1] - before_shard};
  }

  std::vector<float> read_stored_values() const {
    const int64_t channels = format().channels;
    std::vector<float> kept(ceil_div(sample_starts_.back(), value_stride()) * channels);
    std::vector<float> values;
    for (int64_t index = 0; index < count(); ++index) {
      const Range rows = stored_sample_of(index);
      values.resize(rows.size() * channels);
      find(index).shard.summaries->values.read(rows, DType::f32, values.data());
      keep_some_values(index, values, kept);
    }
    return kept;
  }

  void note_read(CaseShard& shard, int64_t bytes) {
    constexpr int64_t most_undropped_bytes = 8 << 20;
    if (!bypasses_page_cache_) return;
    if ((shard.undropped_bytes += bytes) <= most_undropped_bytes / std::ssize(shards_)) return;
    shard.undropped_bytes = 0;
    shard.drop_cached_pages();
  }

  std::vector<DatasetLocation> locations_;
  std::vector<std::unique_ptr<CaseShard>> shards_;
  std::vector<int64_t> firsts_;            // This has the index of each shard's first case.
  std::vector<int64_t> sample_starts_{0};  // It is as sample_starts() gives it for all cases.
  DatasetInfo info_;
  int64_t most_positions_ = 0;
  bool has_stored_summaries_ = false;

  std::mutex summary_mutex_;  // It guards the next four until is_summarised_.
  std::vector<ChannelStatistics> statistics_;
  SummaryTotals totals_;
  std::vector<int32_t> foreground_;  // These two stay empty where the files have them.
  std::vector<float> values_;
  std::atomic<bool> is_summarised_ = false;

  std::mutex written_mutex_;
  std::atomic<bool> is_written_ = false;
  std::atomic<int64_t> label_limit_ = most_mask_classes;
  std::atomic<bool> bypasses_page_cache_ = false;
};

}  // namespace

std::unique_ptr<StoredCases> open_cases(const std::vector<DatasetLocation>& parts,
                                        const Path& copies) {
  return std::make_unique<FileCases>(find_shards(parts, copies));
}

bool is_stored_as_cases(const DatasetLocation& location) {
  return std::ranges::any_of(list_files(location.file), [&](const Path& file) {
    const Tree version = open_dataset_file(file).attribute("format_version");
    return location.inputs.empty() && version.is(Tree::Kind::integer) &&
           version.integer() == tiled_format_version;
  });
}

}  // namespace convoy
