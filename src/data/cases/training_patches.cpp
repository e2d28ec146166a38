// Changing anything here changes the weights of every job that trains on patches.
#include <algorithm>
#include <cmath>

#include "convoy/base/hash.h"
#include "convoy/data/order.h"
#include "convoy/data/patches.h"

namespace convoy {
namespace {

class TrainingPatches final : public Dataset {
 public:
  TrainingPatches(std::unique_ptr<StoredCases> cases, const PatchSpec& spec, uint64_t seed,
                  bool shuffles)
      : cases_(std::move(cases)),
        cutter_(*cases_, spec),
        info_(cases_->info()),
        foreground_parts_(std::llround(spec.foreground * parts_in_all)),
        needs_summaries_(spec.foreground > 0 ||
                         std::ranges::any_of(spec.intensities, &IntensityRule::z_score)),
        order_key_(hash64(seed, "cases")),
        place_key_(hash64(seed, "patches")),
        shuffles_(shuffles) {
    cutter_.describe(info_);
  }

  const DatasetInfo& info() const override { return info_; }
  Concurrency concurrency() const override { return cases_->concurrency(); }
  StoredCases* cases() const override { return cases_.get(); }
  void require_written() override { cases_->require_written(); }
  void limit_labels(int64_t count) override { cases_->limit_labels(count); }
  void bypass_page_cache() override { cases_->bypass_page_cache(); }
  void use_page_cache() override { cases_->use_page_cache(); }

  void prepare() override {
    cases_->require_written();
    if (needs_summaries_) cases_->summarise();
  }

  void read(Range rows, RowBuffer& out, int64_t first) override {
    for (int64_t number = rows.begin; number < rows.end; ++number) {
      const int64_t index = case_of(number);
      cutter_.cut(index, corner_of(number, index), out, first + number - rows.begin);
    }
  }

 private:
  static constexpr int64_t parts_in_all = 1'000'000;

  int64_t case_of(int64_t number) const {
    const int64_t count = cases_->count();
    if (!shuffles_) return number % count;
    return permute(hash64(order_key_, number / count), count, number % count);
  }

  /// Such patches are spread evenly, so any run of patches has its share of them to within one.
  bool is_on_foreground(int64_t number) const {
    return number % parts_in_all * foreground_parts_ % parts_in_all + foreground_parts_ >=
           parts_in_all;
  }

  /// A patch stays inside its case, and a case that is smaller stays inside its patch.
  Extents corner_of(int64_t number, int64_t index) const {
    const uint64_t key = hash64(place_key_, number);
    std::optional<Extents> centre;
    if (is_on_foreground(number)) centre = cases_->foreground_position(index, hash64(key, 3));
    if (centre) centre = cutter_.on_grid(index, *centre);
    const Extents grid = cutter_.grid_of(index);
    Extents corner{};
    for (size_t axis = 0; axis < 3; ++axis) {
      const int64_t side = cutter_.size()[axis];
      const int64_t lowest = std::min<int64_t>(grid[axis] - side, 0);
      const int64_t highest = std::max<int64_t>(grid[axis] - side, 0);
      corner[axis] =
          centre ? std::clamp((*centre)[axis] - side / 2, lowest, highest)
                 : lowest + static_cast<int64_t>(hash64(key, axis) % (highest - lowest + 1));
    }
    return corner;
  }

  std::unique_ptr<StoredCases> cases_;
  PatchCutter cutter_;
  DatasetInfo info_;
  int64_t foreground_parts_;  // So many of parts_in_all patches are drawn on foreground.
  bool needs_summaries_;
  uint64_t order_key_;
  uint64_t place_key_;
  bool shuffles_;
};

}  // namespace

std::unique_ptr<Dataset> training_patches(std::unique_ptr<StoredCases> cases, const PatchSpec& spec,
                                          uint64_t seed, bool shuffles) {
  return std::make_unique<TrainingPatches>(std::move(cases), spec, seed, shuffles);
}

}  // namespace convoy
