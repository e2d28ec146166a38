// What decoding shows: which items are bad, and the one format that holds all the others.
#pragma once

#include <exception>
#include <optional>

#include "catalogue.h"
#include "convoy/base/error.h"
#include "duplicates.h"
#include "value_ranges.h"

namespace convoy {

/// Of one item.
struct Finding {
  ImageFormat format;               ///< After preprocessing.
  std::array<double, 3> spacing{};  ///< Likewise, and 0 once it has been scaled.
  const char* caveat = nullptr;
  bool had_transparency = false;
  ValueRange values;
  uint64_t hash = 0;         ///< Of its row, if it fits the format.
  std::string damage;        ///< Why it is bad; empty for a good one.
  std::exception_ptr error;  ///< What ends the conversion.
};

/// What ends a conversion that could not allocate the memory for that item.
Error out_of_memory_for(const Item& item);

/// Whether `common` loses nothing of an image in `format`.
bool can_hold(const ImageFormat& common, const ImageFormat& format);

class Survey {
 public:
  Survey(Catalogue& catalogue, bool skips_bad)
      : catalogue_(catalogue), skips_bad_(skips_bad), duplicates_(catalogue.items.size()) {}

  /// Returns false if the item was bad, widened the format, or changed whether all images are zeros
  /// and ones, so that what was written is void.
  /// Throws where the conversion cannot go on.
  bool add(size_t item, const Finding& finding);

  /// Nothing before the first good item.
  const std::optional<ImageFormat>& format() const { return format_; }

  /// For when the preprocessing has changed.
  void forget_format() { format_.reset(); }

  bool has_met_transparency() const { return has_met_transparency_; }
  const ValueRanges& values() const { return values_; }

  // These two are valid after a pass over all items in which the format stayed the same.

  /// Marks identical images, and returns whether that gives any item another place.
  bool twins_change(const Arrangement& arrangement, const Partition& partition);

  /// Logs what was not taken as it is, the duplicates, and the arrangement's warnings.
  void report(const Arrangement& arrangement) const;

 private:
  void log_warnings() const;
  void widen_format(const ImageFormat& found, size_t item);

  Catalogue& catalogue_;
  bool skips_bad_;
  bool has_met_transparency_ = false;
  ValueRanges values_;
  Duplicates duplicates_;
  std::optional<ImageFormat> format_;
  size_t first_item_ = 0;
  std::array<double, 3> first_spacing_{};
  std::optional<size_t> item_of_other_spacing_;
  std::map<std::string, std::set<size_t>> items_by_caveat_;
};

}  // namespace convoy
