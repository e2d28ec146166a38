#include "fields.h"

#include <algorithm>
#include <utility>

#include "array_targets.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "label_arrays.h"

namespace convoy {
namespace {

bool has_positions(const RowArray& array) {
  const Shape& row = array.format.row_shape;
  return !array.format.holds_text() && row.size() > 1 && element_count(row) > 1;
}

int64_t channels_of_field(const RowArray& field) {
  const Shape& row = field.format.row_shape;
  return row.size() == field.image_extents.size() ? 1 : row.back();
}

bool could_be_mask(const RowArray& field) {
  return !field.holds_reals && channels_of_field(field) == 1;
}

/// Null where --labels names none.
RowArray* find_asked_field(const std::vector<RowArray*>& maps, const ConvertOptions& options) {
  const std::vector<RowArray*> asked = filtered(
      maps, [&](const RowArray* array) { return !flag_naming(array->path, options).empty(); });
  if (asked.size() <= 1) return asked.empty() ? nullptr : asked[0];
  throw InputError(
      "--labels names both {} and {}, but a dataset has one field of targets; name one, or store "
      "them as the channels of one array",
      asked[0]->origin, asked[1]->origin);
}

/// Null where no name tells. An array that is called `y` could as well be a mask.
RowArray* find_field_by_name(std::vector<RowArray*> maps, const ConvertOptions& options) {
  std::erase_if(maps, [](const RowArray* array) { return !is_field_name(array->format.name); });
  narrow_down(maps, [](const RowArray* array) { return is_targets_name(array->format.name); });
  if (maps.empty()) return nullptr;
  if (maps.size() > 1) {
    throw InputError("both {} and {} could be the targets; choose with --labels NAME",
                     maps[0]->origin, maps[1]->origin);
  }
  RowArray& field = *maps[0];
  if (is_targets_name(field.format.name) || !could_be_mask(field)) return &field;
  if (!options.inputs.empty()) return nullptr;  // It is then just another array.
  throw InputError(
      "{0} has a whole number for each pixel, so it could be targets or masks. For targets, give "
      "--labels {1}. For masks, name the array `masks`. To leave it out, give --drop-array {1}",
      field.origin, field.format.name);
}

/// --labels may also name masks, which people call `masks` or `labels`.
const char* name_for_training(const RowArray& field) {
  const std::string& name = field.format.name;
  const bool is_mask =
      is_mask_name(name) || (could_be_mask(field) && is_label_name(name) && !is_field_name(name));
  return is_mask ? "masks" : "targets";
}

/// A single channel is named after its array, unless the source names it.
void describe_field(RowArray& field, Catalogue& catalogue) {
  const std::string& name = field.format.name;
  if (!field.image_extents.empty() && !field.format.attributes.has("kind")) {
    field.format.attributes.set("kind", enum_name(TargetKind::values));
  }
  if (!is_label_name(name) && channels_of_field(field) == 1 && catalogue.output_names.size() != 1) {
    catalogue.output_names = {std::string(base_name(name))};
  }
}

}  // namespace

std::string flag_naming(const std::string& path, const ConvertOptions& options) {
  for (const std::string& asked : asked_label_arrays(options)) {
    if (is_array_named(path, asked) && !names_label_file(asked)) return asked;
  }
  return "";
}

void name_field(RowArrays& arrays, const ConvertOptions& options, Catalogue& catalogue) {
  std::vector<RowArray*> maps = transformed(arrays, [](const auto& array) { return array.get(); });
  std::erase_if(maps, [](const RowArray* array) { return !has_positions(*array); });
  RowArrays& given = catalogue.readers.back()->arrays;
  RowArray* field = given.empty() ? find_asked_field(maps, options) : given[0].get();
  if (field != nullptr && given.empty()) {
    catalogue.used_labels.insert(flag_naming(field->path, options));
  }
  if (field == nullptr && !catalogue.targets.replace_labels && !is_among("none", options.labels)) {
    field = find_field_by_name(maps, options);
  }
  std::ranges::move(std::exchange(given, {}), std::back_inserter(arrays));
  if (field == nullptr) return;
  const std::string name = name_for_training(*field);
  if (name == "targets") describe_field(*field, catalogue);
  if (field->format.name != name) log_info("taking {} as the {}", field->origin, name);
  for (const auto& array : arrays) {
    if (array->format.name == name) array->format.name.insert(0, "other_");
  }
  field->format.name = name;
}

void give_field(std::unique_ptr<RowArray> field, Catalogue& catalogue) {
  if (field->image_extents.empty()) {
    throw InputError(
        "{} has rows of {}, which do not line up with the images; give an array with the images' "
        "axes, with or without one for channels",
        field->origin, format_shape(field->format.row_shape));
  }
  catalogue.readers.back()->arrays.push_back(std::move(field));
}

}  // namespace convoy
