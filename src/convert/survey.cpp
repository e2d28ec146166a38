#include "survey.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "preprocess.h"

namespace convoy {

Error out_of_memory_for(const Item& item) {
  return Error(ExitStatus::does_not_fit,
               "out of RAM for {}; ask for more memory, or lower --threads", item.name());
}

bool can_hold(const ImageFormat& common, const ImageFormat& format) {
  const bool same_size = common.depth == format.depth && common.height == format.height &&
                         common.width == format.width;
  return same_size && size_of(common.type) >= size_of(format.type) &&
         (common.channels == format.channels || (common.channels == 3 && format.channels == 1));
}

bool Survey::add(size_t item, const Finding& finding) {
  if (finding.error) std::rethrow_exception(finding.error);
  if (!finding.damage.empty()) {
    Item& bad = catalogue_.items[item];
    if (!skips_bad_) {
      throw InputError("cannot convert {}: {}; replace or remove it, or give --skip-bad",
                       bad.name(), finding.damage);
    }
    catalogue_.skip(bad, finding.damage);
    return false;
  }
  if (!format_) {
    format_ = finding.format;
    first_item_ = item;
    first_spacing_ = finding.spacing;
  }
  has_met_transparency_ = has_met_transparency_ || finding.had_transparency;
  if (finding.caveat != nullptr) items_by_caveat_[finding.caveat].insert(item);
  if (!is_same_spacing(first_spacing_, finding.spacing)) item_of_other_spacing_ = item;
  const bool were_zeros_and_ones = values_.are_zeros_and_ones();
  values_.add(catalogue_.items[item], finding.values);
  const bool is_black = finding.values.low == finding.values.high && finding.values.high <= 0;
  duplicates_.add(item, finding.hash, is_black);
  if (can_hold(*format_, finding.format))
    return values_.are_zeros_and_ones() == were_zeros_and_ones;
  widen_format(finding.format, item);
  return false;
}

void Survey::widen_format(const ImageFormat& found, size_t item) {
  ImageFormat& common = *format_;
  const auto refuse = [&](const char* what, const std::string& first, const std::string& second,
                          const char* fix) {
    throw InputError("the images differ in {}: {} {}, but {} {}; {}", what,
                     catalogue_.items[first_item_].name(), first, catalogue_.items[item].name(),
                     second, fix);
  };
  if (common.is_volume() != found.is_volume()) {
    const auto kind = [](const ImageFormat& format) {
      return format.is_volume() ? "is a volume or a stack of pages" : "is flat";
    };
    refuse("kind", kind(common), kind(found), "convert each kind on its own");
  }
  if (common.extents() != found.extents()) {
    refuse(found.is_volume() ? "size (depth x height x width)" : "size (height x width)",
           fmt::format("is {}", format_shape(common.extents())),
           fmt::format("is {}", format_shape(found.extents())),
           found.is_volume() ? "give --size DxHxW to bring them all to one size"
                             : "give --size N to scale and crop them all to NxN");
  }
  if (common.channels != found.channels && common.channels * found.channels != 3) {
    refuse("channels", fmt::format("has {}", common.channels),
           fmt::format("has {}", found.channels), "convert each kind on its own");
  }
  common.channels = std::max(common.channels, found.channels);
  if (size_of(found.type) > size_of(common.type)) common.type = found.type;
}

bool Survey::twins_change(const Arrangement& arrangement, const Partition& partition) {
  return partition.is_asked() && !duplicates_.repeat_by_nature(catalogue_) &&
         duplicates_.mark_twins(catalogue_.items) &&
         arrange(catalogue_, partition).places != arrangement.places;
}

void Survey::report(const Arrangement& arrangement) const {
  log_warnings();
  if (catalogue_.numbers_shape().empty()) duplicates_.warn_of_black_ends(catalogue_.items);
  duplicates_.report(catalogue_, arrangement);
  for (const std::string& warning : arrangement.warnings) log_warning(warning);
}

void Survey::log_warnings() const {
  for (const auto& [caveat, items] : items_by_caveat_) {
    std::vector<std::string> names;
    for (const size_t item : items) names.push_back(catalogue_.items[item].name());
    log_warning("{} ({}): {}", caveat, names.size(), join_first(names));
  }
  if (!item_of_other_spacing_) return;
  log_warning("{} and {} differ in voxel spacing; give --spacing to bring all to one scale",
              catalogue_.items[first_item_].name(),
              catalogue_.items[*item_of_other_spacing_].name());
}

}  // namespace convoy
