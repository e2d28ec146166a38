#include "convoy/model/windows.h"

#include <algorithm>

#include "convoy/job/section.h"

namespace convoy {
namespace {

Shape sides_of(const DataShape& data) {
  return {data.image.begin(), data.image.end() - 1};
}

/// A field may be stored without its one channel.
bool has_field_targets(const DataShape& data) {
  const Shape sides = sides_of(data);
  const Shape& targets = data.extra.shape;
  return !sides.empty() && targets.size() >= sides.size() &&
         std::equal(sides.begin(), sides.end(), targets.begin());
}

}  // namespace

Shape window_extents(const JobSpec& job, const DataShape& data) {
  const bool has_masks = job.task.prediction == PredictionKind::mask;
  const bool has_fields =
      job.task.prediction == PredictionKind::values && (job.data.patch || has_field_targets(data));
  if (!has_masks && !has_fields) return {};
  const Shape sides = sides_of(data);
  Tree keys = job.resolved.at("data");  // Reading fills in defaults, which this must not do.
  Shape crop = Section(keys, "[data]")
                   .section("augment")
                   .per_axis("crop", sides.size(), positive_count, sides);
  return has_masks || job.data.patch || crop != sides ? crop : Shape();
}

DataShape shape_in_inference(const JobSpec& job, DataShape data) {
  const Shape window = window_extents(job, data);
  if (window.empty()) return data;
  if (Shape& extra = data.extra.shape; !extra.empty()) {
    const int64_t channels = element_count(extra) / element_count(sides_of(data));
    extra = window;
    extra.push_back(channels);
  }
  std::ranges::copy(window, data.image.begin());
  return data;
}

}  // namespace convoy
