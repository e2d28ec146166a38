#include "carrying.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/text/utf8.h"
#include "labels/fields.h"

namespace convoy {
namespace {

std::string drop_flag(const RowArray& array) {
  return fmt::format("leave it out with --drop-array {}", array.format.name);
}

/// The one that --group-column names; null where this source has none.
RowArray* named_group_array(const RowArrays& arrays, const std::string& asked) {
  for (const auto& array : arrays) {
    const std::string name = without_split_word(Path(asked).relative_path());
    if (name != array->format.name && name != base_name(array->format.name)) continue;
    if (element_count(array->format.row_shape) == 1) return array.get();
    throw InputError("{} has {} values for each image, but an image has one group", array->origin,
                     format_shape(array->format.row_shape));
  }
  return nullptr;
}

/// Null where there is none.
RowArray* find_group_array(const RowArrays& arrays, const ConvertOptions& options) {
  const std::string& asked = options.columns.group;
  if (!asked.empty()) return asked == "none" ? nullptr : named_group_array(arrays, asked);
  for (const GroupHint hint : {GroupHint::groups, GroupHint::people, GroupHint::doubtful}) {
    for (const auto& array : arrays) {
      const std::string& name = array->format.name;
      if (group_hint_in(std::string(base_name(name))) != hint) continue;
      if (element_count(array->format.row_shape) != 1) continue;
      if (hint != GroupHint::doubtful) return array.get();
      if (!options.partition.is_asked()) return nullptr;
      throw InputError(
          "{} may name groups, such as patients, whose images must all go to the same split. If "
          "so, give --group-column {}, and if not, --group-column none",
          array->origin, name);
    }
  }
  return nullptr;
}

std::span<Item> last_reader_items(Catalogue& catalogue) {
  return std::span(catalogue.items).last(catalogue.items.back().position + 1);
}

void read_groups(RowArray& array, std::span<Item> items, Catalogue& catalogue) {
  for (Item& item : items) {
    const std::string group = array.read_as_text(item.position);
    if (!group.empty()) item.group = catalogue.groups.add(as_utf8(group));
  }
  catalogue.has_group_array = true;
}

/// In a split without labels, an array named `y` or `class` would be taken for them.
void leave_out_label_lookalikes(RowArrays& arrays) {
  std::vector<std::string> left_out;
  std::erase_if(arrays, [&](const std::unique_ptr<RowArray>& array) {
    const std::string& name = array->format.name;
    if (!is_label_name(name) || name == "targets") return false;
    left_out.push_back(array->origin);
    return true;
  });
  report_left_out("arrays that training would mistake for labels, because of their names",
                  left_out);
}

/// Masks get the name that training looks for, and no array gets one that the dataset needs.
void choose_names(RowArrays& arrays) {
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(arrays, [&](const auto& each) { return each->format.name == name; });
  };
  for (const auto& array : arrays) {
    std::string& name = array->format.name;
    if (is_mask_name(name) && !is_taken("masks")) name = "masks";
    if (is_among(name, {"images", "labels", "shards", "tokens"})) name.insert(0, "other_");
  }
  std::ranges::sort(arrays, {}, [](const auto& array) { return array->format.name; });
}

bool has_array_like(const Reader& reader, const ArrayFormat& format) {
  return std::ranges::any_of(reader.arrays, [&](const auto& array) {
    const ArrayFormat& own = array->format;
    return own.name == format.name && own.type == format.type && own.row_shape == format.row_shape;
  });
}

void require_same_arrays(const Item& item, const Item& other) {
  for (const auto& array : item.reader->arrays) {
    if (has_array_like(*other.reader, array->format)) continue;
    throw InputError(
        "{} is missing or has another type or shape for {}, which joins the same split; {}",
        array->origin, other.name(), drop_flag(*array));
  }
}

}  // namespace

bool is_dropped_array(const std::string& path, const std::string& name,
                      const ConvertOptions& options, Catalogue& catalogue) {
  bool is_dropped = false;
  for (const std::string& asked : options.dropped_arrays) {
    const bool is_meant = asked == name || Path(asked).relative_path() == path ||
                          (asked == "masks" && is_mask_name(name));
    if (is_meant) catalogue.dropped_arrays.insert(asked);
    is_dropped = is_dropped || is_meant;
  }
  return is_dropped;
}

void require_dropped_arrays(const ConvertOptions& options, const Catalogue& catalogue) {
  for (const std::string& asked : options.dropped_arrays) {
    if (catalogue.dropped_arrays.contains(asked)) continue;
    throw InputError(
        "--drop-array names '{}', but no such array lies beside the images and labels; check the "
        "name",
        asked);
  }
}

void take_groups(const RowArrays& arrays, const ConvertOptions& options, Catalogue& catalogue) {
  if (RowArray* groups = find_group_array(arrays, options)) {
    log_info("taking the groups from {}", groups->origin);
    read_groups(*groups, last_reader_items(catalogue), catalogue);
  }
}

void carry_arrays(RowArrays arrays, const ConvertOptions& options, Catalogue& catalogue) {
  Reader& reader = *catalogue.readers.back();
  const std::span<Item> items = last_reader_items(catalogue);
  take_groups(arrays, options, catalogue);
  name_field(arrays, options, catalogue);
  if (items.front().label == no_name) leave_out_label_lookalikes(arrays);
  choose_names(arrays);
  reader.arrays = std::move(arrays);
}

std::vector<ArrayFormat> carried_formats(const std::vector<Item*>& rows) {
  const Item& first = *rows.front();
  std::vector<ArrayFormat> formats;
  for (const auto& array : first.reader->arrays) formats.push_back(array->format);
  std::set<const Reader*> readers{first.reader};
  for (const Item* item : rows) {
    if (!readers.insert(item->reader).second) continue;
    require_same_arrays(first, *item);
    require_same_arrays(*item, first);
    for (size_t i = 0; i < formats.size(); ++i) {
      formats[i].row_bytes =
          std::max(formats[i].row_bytes, item->reader->arrays[i]->format.row_bytes);
    }
  }
  return formats;
}

void require_aligned_masks(const Catalogue& catalogue, const ImageFormat& format) {
  for (const auto& reader : catalogue.readers) {
    for (const auto& array : reader->arrays) {
      if (array->image_extents.empty() || array->image_extents == format.extents()) continue;
      throw InputError(
          "{} has a value for each pixel of images of {}, and cannot be resized to {} with them; "
          "convert without --size, or {}",
          array->origin, format_shape(array->image_extents), format_shape(format.extents()),
          drop_flag(*array));
    }
  }
}

}  // namespace convoy
