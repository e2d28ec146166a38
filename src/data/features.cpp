#include "convoy/data/features.h"

#include "foreign/locate.h"
#include "shards.h"
#include "split.h"

namespace convoy {

std::vector<FeatureColumn> feature_columns_in(const Tree& preprocessing) {
  // Another tool's record may use the same key for something else.
  if (!preprocessing.has("source")) return {};
  return from_tree<std::vector<FeatureColumn>>(preprocessing.get(features_key));
}

std::vector<std::string> feature_names(const std::vector<FeatureColumn>& columns) {
  std::vector<std::string> names;
  for (const FeatureColumn& column : columns) {
    if (!column.categories) {
      names.push_back(column.name);
      continue;
    }
    for (const std::string& category : *column.categories) {
      names.push_back(fmt::format("{}={}", column.name, category));
    }
  }
  return names;
}

std::string find_signal_layout(const DatasetLocation& location, bool if_evident) {
  DatasetLocation shard = find_shards({location}).front();
  shard.content = {.kind = RowContent::Kind::nothing};
  const h5::File file = open_dataset_file(shard.file);
  if (!location.layout.empty() || file.has_array(shard.split + "/image_tiles")) return "";
  const h5::Array array = file.array(find_arrays(file, shard).images);
  const Shape& shape = array.shape();
  if (shape.size() != 2 && shape.size() != 3) return "";
  const bool is_evident = !array.holds(DType::u8) && looks_like_signals(shape);
  if (if_evident && !is_evident) return "";
  const Split split(shard);
  if (split.info().image_shape.size() == 2) return "";
  const bool is_reversed = split.axes().sample_axis() != 0;  // as MATLAB stores axes
  if (shape.size() == 2) return is_reversed ? "wn" : "nw";
  const bool is_stated = !array.text_attribute("layout").empty() || !fuel_splits(file).empty();
  return is_stated || is_reversed ? "" : signal_layout_of(shape);
}

}  // namespace convoy
