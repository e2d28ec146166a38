#include "convoy/data/windows.h"

#include <algorithm>
#include <cmath>

#include "cases/tiles.h"
#include "convoy/data/patches.h"

namespace convoy {
namespace {

std::vector<Extents> grids_of(const PatchCutter& cutter) {
  std::vector<Extents> grids(cutter.cases().count());
  for (int64_t index = 0; index < std::ssize(grids); ++index) grids[index] = cutter.grid_of(index);
  return grids;
}

class CaseWindows : public Dataset {
 public:
  /// `owned` is `cases`, or null where those belong to the source.
  CaseWindows(Cases& cases, std::unique_ptr<Cases> owned, std::unique_ptr<Dataset> source,
              DatasetInfo info, std::vector<CaseOrigin> origins, const PatchSpec& spec)
      : owned_(std::move(owned)),
        source_(std::move(source)),
        cutter_(cases, spec),
        layout_(cases, grids_of(cutter_), cutter_.size(), spec.overlap, std::move(origins),
                source_.get()),
        info_(std::move(info)) {
    cutter_.describe(info_);
    info_.rows = layout_.rows();
    info_.chunk_rows = 1;
    info_.reading_bytes += layout_.bytes();
    if (owned_ && source_) info_.reading_bytes += source_->info().reading_bytes;
  }

  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return Concurrency::across_reads; }
  const WindowLayout* windows() const override { return &layout_; }
  void limit_labels(int64_t /*count*/) override {}

  void read(Range rows, RowBuffer& out, int64_t first) override {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      cutter_.cut(layout_.case_at(row), layout_.corner_at(row), out, first + row - rows.begin);
    }
  }

 private:
  std::unique_ptr<Cases> owned_;
  std::unique_ptr<Dataset> source_;
  PatchCutter cutter_;
  WindowLayout layout_;
  DatasetInfo info_;
};

class StoredWindows final : public CaseWindows {
 public:
  StoredWindows(StoredCases& cases, std::unique_ptr<Cases> owned, std::unique_ptr<Dataset> source,
                const PatchSpec& spec)
      : CaseWindows(cases, std::move(owned), std::move(source), cases.info(), {}, spec),
        stored_(cases) {}

  Concurrency concurrency() const override { return stored_.concurrency(); }
  void require_written() override { stored_.require_written(); }
  void limit_labels(int64_t count) override {
    stored_.limit_labels(count);
    windows()->source()->limit_labels(count);
  }
  void bypass_page_cache() override { stored_.bypass_page_cache(); }
  void use_page_cache() override { stored_.use_page_cache(); }

 private:
  StoredCases& stored_;
};

}  // namespace

AxisTiling AxisTiling::covering(int64_t grid, int64_t size, double overlap) {
  // The tolerance keeps an overlap such as 0.9, which no double holds, from adding a window.
  constexpr double tolerance = 1e-9;
  const double longest_step = std::max(static_cast<double>(size) * (1 - overlap), 1.0);
  const auto room = static_cast<double>(std::max<int64_t>(grid - size, 0));
  return {grid, size, 1 + std::llround(std::ceil(room / longest_step - tolerance))};
}

int64_t AxisTiling::start(int64_t index) const {
  if (count == 1) return -((size - grid) / 2);
  return (2 * index * (grid - size) + count - 1) / (2 * (count - 1));
}

WindowLayout::WindowLayout(Cases& cases, std::vector<Extents> grids, const Extents& window,
                           double overlap, std::vector<CaseOrigin> origins, Dataset* source)
    : cases_(cases),
      source_(source),
      grids_(std::move(grids)),
      window_(window),
      overlap_(overlap),
      origins_(std::move(origins)),
      first_rows_(grids_.size() + 1) {
  for (int64_t index = 0; index < std::ssize(grids_); ++index) {
    const auto [depth, height, width] = tiling_of(index);
    first_rows_[index + 1] =
        checked_add(first_rows_[index], element_count({depth.count, height.count, width.count}));
  }
}

int64_t WindowLayout::case_at(int64_t row) const {
  return std::ranges::upper_bound(first_rows_, row) - first_rows_.begin() - 1;
}

WindowTiling WindowLayout::tiling_of(int64_t index) const {
  WindowTiling tiling;
  for (size_t axis = 0; axis < 3; ++axis) {
    tiling[axis] = AxisTiling::covering(grids_[index][axis], window_[axis], overlap_);
  }
  return tiling;
}

Extents WindowLayout::corner_at(int64_t row) const {
  const int64_t index = case_at(row);
  const auto [depth, height, width] = tiling_of(index);
  const int64_t window = row - first_rows_[index];
  return {depth.start(window / width.count / height.count),
          height.start(window / width.count % height.count), width.start(window % width.count)};
}

CaseOrigin WindowLayout::origin_of(int64_t index) const {
  if (!origins_.empty()) return origins_[index];
  const Extents& extents = cases_.at(index).extents;
  return {extents, {.size = extents}};
}

bool WindowLayout::is_whole_window(int64_t index) const {
  const CaseOrigin origin = origin_of(index);
  return grids_[index] == window_ && cases_.at(index).extents == window_ &&
         origin.extents == window_ && origin.part.size == window_;
}

int64_t WindowLayout::bytes() const {
  return std::ssize(grids_) * int64_t{sizeof(Extents) + sizeof(int64_t)} +
         std::ssize(origins_) * int64_t{sizeof(CaseOrigin)};
}

std::unique_ptr<Dataset> cover_with_windows(std::unique_ptr<Dataset> source,
                                            std::unique_ptr<StoredCases> cases,
                                            const PatchSpec& spec) {
  StoredCases& covered = cases ? *cases : *source->cases();
  return std::make_unique<StoredWindows>(covered, std::move(cases), std::move(source), spec);
}

std::unique_ptr<Dataset> cover_inputs_with_windows(std::unique_ptr<Cases> cases, DatasetInfo info,
                                                   std::vector<CaseOrigin> origins,
                                                   const PatchSpec& spec) {
  Cases& covered = *cases;
  return std::make_unique<CaseWindows>(covered, std::move(cases), nullptr, std::move(info),
                                       std::move(origins), spec);
}

void copy_from_whole(const std::byte* whole, const Extents& extents, int64_t position_bytes,
                     const Box& box, std::byte* out) {
  copy_shared({{}, extents}, whole, box, out, position_bytes);
}

}  // namespace convoy
