// Reading the kinds of values that the tables inside [data.augment] share.
#include <algorithm>

#include "augment.h"

namespace convoy {

Section transform_table(Section& augment, const char* key, const char* example) {
  if (!augment.has(key, Tree::Kind::table)) {
    augment.fail_at(key, "'{}' must be a table, found {}; write {} = {{ {} }}", key,
                    augment.raw(key).describe(), key, example);
  }
  return augment.section(key);
}

void refuse_volumes(const Section& table, const DataShape& data) {
  if (data.image.size() == 3) return;
  table.fail(
      "this works on 2-D images, but the data holds volumes of {}; remove it, and use crop, "
      "flip, rotation and scaling",
      format_shape(data.image));
}

void require_grey_or_rgb(const Section& table, const Shape& image) {
  if (image.back() == 1 || image.back() == 3) return;
  table.fail(
      "this needs grey or RGB images, but they are {}; remove it, or convert them with "
      "--channels 3",
      format_shape(image));
}

ops::Interval read_interval(Section& table, const char* key, Bounds bounds,
                            const std::vector<double>& fallback) {
  const std::vector<double> ends = table.reals(key, bounds, fallback);
  if (ends.size() != 2) {
    table.fail_at(key, "'{}' has {}; give two, as [lowest, highest]", key,
                  count_of(std::ssize(ends), "value"));
  }
  if (ends[0] > ends[1]) {
    table.fail_at(key, "'{}' runs from {} down to {}; put the lowest first", key, ends[0], ends[1]);
  }
  return {ends[0], ends[1]};
}

ops::Interval read_spread(Section& table, const char* key, Bounds bounds, double neutral,
                          std::optional<double> fallback) {
  if (table.has(key, Tree::Kind::list)) return read_interval(table, key, bounds);
  const double spread = table.real(key, {0, bounds.highest}, fallback);
  return {std::max(neutral - spread, bounds.lowest), neutral + spread};
}

double read_probability(Section& table) {
  return table.has("p") ? table.real("p", unit_range) : 1;
}

double read_white(Section& table, DType pixels) {
  if (pixels != DType::f32) {
    if (!table.has("white")) return 1;
    table.fail_at(
        "white",
        "'white' is for float pixels, but these are {}, whose largest value is white; remove it",
        name_of(pixels));
  }
  if (!table.has("white")) {
    table.fail(
        "this clamps pixels between 0 and white, and float pixels have no fixed white; add white "
        "= 1 if they run from 0 to 1, or white = 255 if from 0 to 255");
  }
  return table.real("white", {1e-6, 1e9});
}

}  // namespace convoy
