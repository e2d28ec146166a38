// Rows that a network takes whole, seen as cases of one window each.
#include <map>
#include <mutex>

#include "convoy/base/text.h"
#include "convoy/data/windows.h"

namespace convoy {
namespace {

/// Its extra still has the shape of a whole row's.
CaseFormat format_of_rows(const DatasetInfo& info) {
  return {info.image_shape.size() - 1, info.image_shape.back(), info.pixel_type, info.extra};
}

/// Each read fetches a whole row, so this serves the few looks at a case beside its window.
class WholeRowCases final : public Cases {
 public:
  WholeRowCases(Dataset& rows, std::vector<std::string> names)
      : rows_(rows),
        format_(format_of_rows(rows.info())),
        extents_(extents_in(rows.info().image_shape, format_.axes)),
        cases_(rows.info().rows, {.extents = extents_}) {
    Field& extra = format_.extra;
    if (!extra.shape.empty()) extra.shape = {element_count(extra.shape) / positions()};
    for (int64_t row = 0; row < std::ssize(cases_); ++row) {
      cases_[row].name = names.empty() ? fmt::format("row {}", row) : std::move(names[row]);
    }
  }

  const CaseFormat& format() const override { return format_; }
  int64_t count() const override { return std::ssize(cases_); }
  const Case& at(int64_t index) const override { return cases_[index]; }

  std::span<const ChannelStatistics> statistics(int64_t index) override {
    const std::lock_guard lock(mutex_);
    std::vector<ChannelStatistics>& known = statistics_[index];
    if (!known.empty()) return known;
    Image image({extents_[1], extents_[2], format_.channels, format_.pixel_type, extents_[0]});
    read_image(index, {.size = at(index).extents},
               reinterpret_cast<std::byte*>(image.bytes.data()));
    return known = statistics_of(image);
  }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    read_field(rows_.info().fields()[0], index, box, out);
  }
  void read_extra(int64_t index, const Box& box, std::byte* out) override {
    read_field(rows_.info().extra, index, box, out);
  }

  ReadCost cost_of(const Extents& /*size*/) const override {
    const DatasetInfo& info = rows_.info();
    return {info.row_bytes() + info.scratch_bytes, info.row_bytes(), 2};
  }

  int64_t bytes() const {
    int64_t bytes = 0;
    for (const Case& one : cases_) bytes += int64_t{sizeof one} + std::ssize(one.name);
    return bytes;
  }

 private:
  int64_t positions() const { return positions_in(extents_); }

  void read_field(const Field& field, int64_t index, const Box& box, std::byte* out) const {
    RowBuffer row({field}, 1);
    rows_.read({index, index + 1}, row, 0);
    copy_from_whole(row.find(field.name), at(index).extents, field.bytes() / positions(), box, out);
  }

  Dataset& rows_;
  CaseFormat format_;
  Extents extents_;
  std::vector<Case> cases_;
  std::mutex mutex_;  // It guards the statistics.
  std::map<int64_t, std::vector<ChannelStatistics>> statistics_;
};

class RowWindows final : public Dataset {
 public:
  RowWindows(std::unique_ptr<Dataset> rows, std::vector<std::string> names)
      : rows_(std::move(rows)),
        cases_(*rows_, std::move(names)),
        layout_(cases_, std::vector(cases_.count(), cases_.at(0).extents), cases_.at(0).extents, 0,
                {}, rows_.get()),
        info_(rows_->info()) {
    info_.reading_bytes += cases_.bytes() + layout_.bytes();
  }

  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return rows_->concurrency(); }
  const WindowLayout* windows() const override { return &layout_; }

  void read(Range rows, RowBuffer& out, int64_t first) override { rows_->read(rows, out, first); }

  void require_written() override { rows_->require_written(); }
  void limit_labels(int64_t count) override { rows_->limit_labels(count); }
  void bypass_page_cache() override { rows_->bypass_page_cache(); }
  void use_page_cache() override { rows_->use_page_cache(); }

 private:
  std::unique_ptr<Dataset> rows_;
  WholeRowCases cases_;
  WindowLayout layout_;
  DatasetInfo info_;
};

}  // namespace

std::unique_ptr<Dataset> rows_as_windows(std::unique_ptr<Dataset> rows,
                                         std::vector<std::string> names) {
  return std::make_unique<RowWindows>(std::move(rows), std::move(names));
}

}  // namespace convoy
