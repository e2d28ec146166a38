#include "case_shard.h"

#include <algorithm>
#include <cmath>

#include "convoy/io/hdf5/chunks.h"
#include "foreign/locate.h"

namespace convoy {
namespace {

/// An array `spacing` of any other shape is someone's own.
void read_spacings(const h5::Group& split, size_t axes, std::vector<Case>& cases) {
  if (!split.has_array("spacing")) return;
  const h5::Array array = split.array("spacing");
  const Shape wanted{std::ssize(cases), static_cast<int64_t>(axes)};
  if (!array.holds_numbers() || array.shape() != wanted) return;
  const std::vector<double> spacings = read_all_numbers(array);
  for (size_t i = 0; i < spacings.size(); ++i) {
    if (!std::isfinite(spacings[i]) || spacings[i] <= 0) continue;
    cases[i / axes].spacing[3 - axes + i % axes] = spacings[i];
  }
}

/// Stored summaries are those of the split's own masks, with all their classes as they are stored.
bool suits_stored_summaries(const DatasetLocation& location, int64_t classes) {
  const RowContent& content = location.content;
  if (!location.inputs.empty() || !location.labels.empty() || !location.layout.empty())
    return false;
  if (content.kind != RowContent::Kind::mask) return content.kind != RowContent::Kind::targets;
  const bool ignores_a_class =
      content.ignored && 0 <= *content.ignored && *content.ignored < classes;
  return location.first_label == 0 && !ignores_a_class;
}

}  // namespace

std::vector<std::string> names_in(const h5::Group& split, int64_t rows) {
  constexpr int64_t names_per_read = 4096;
  if (!split.has_array("names")) return {};
  const h5::Array array = split.array("names");
  if (!array.holds_text() || array.shape() != Shape{rows}) return {};
  std::vector<std::string> names;
  for (int64_t first = 0; first < rows; first += names_per_read) {
    const Tree some = array.read_list({first, std::min(first + names_per_read, rows)});
    for (const Tree& name : some.items()) names.push_back(name.text());
  }
  return names;
}

h5::Group group_of_images(const h5::File& file, const std::string& images) {
  const std::string folder = Path(images).parent_path();
  return file.group(folder.empty() ? "/" : folder);
}

std::unique_ptr<CaseShard> CaseShard::open(const DatasetLocation& location, int64_t shards) {
  const h5::File file = open_dataset_file(location.file);
  std::unique_ptr<CaseShard> shard = find_image_tiles(file, location).empty()
                                         ? open_row_shard(location, shards)
                                         : open_tiled_shard(location, shards);
  std::vector<Case>& all = shard->cases;
  const h5::Group split = group_of_images(file, shard->arrays_[0]->place().path);
  std::vector<std::string> names = names_in(split, std::ssize(all));
  for (size_t index = 0; index < all.size(); ++index) {
    if (!names.empty()) all[index].name = std::move(names[index]);
    for (size_t axis = 0; axis < 3; ++axis) {
      shard->largest[axis] = std::max(shard->largest[axis], all[index].extents[axis]);
    }
  }
  read_spacings(split, shard->format.axes, all);
  shard->summaries = StoredSummaries::open(split, all, shard->format.channels);
  if (shard->summaries &&
      !suits_stored_summaries(location, std::ssize(shard->summaries->totals.class_positions))) {
    shard->summaries.reset();
  }
  for (const h5::Array* array : shard->arrays_) {
    shard->info.reading_bytes += region_reading_bytes(*array);
    shard->info.is_compressed = shard->info.is_compressed || array->storage().is_filtered;
    shard->info.refers_elsewhere = shard->info.refers_elsewhere || array->storage().is_elsewhere;
  }
  return shard;
}

bool CaseShard::leave_library(bool keeps_descriptors) {
  std::vector<h5::Array*> arrays = arrays_;
  if (summaries) arrays.insert(arrays.end(), {&summaries->foreground, &summaries->values});
  if (std::ranges::any_of(arrays, &h5::Array::needs_library)) return false;
  for (h5::Array* array : arrays) array->leave_library(keeps_descriptors);
  close_file();
  return true;
}

void CaseShard::stop_reading_ahead() const {
  for (const h5::Array* array : arrays_) array->stop_reading_ahead();
}

void CaseShard::drop_cached_pages() const {
  for (const h5::Array* array : arrays_) array->drop_cached_pages();
}

}  // namespace convoy
