// What the values of the decoded images say about their scale. Training divides integers by their
// type's largest, and takes reals as they are.
#pragma once

#include <limits>
#include <tuple>

#include "catalogue.h"

namespace convoy {

/// Of one image before its preprocessing, or of several.
struct ValueRange {
  float low = 0;
  float high = 0;
  bool is_whole = true;  ///< Whether no value has a fraction.
  DType type = DType::u8;
  bool is_measurement = false;

  bool is_picture() const { return !is_measurement && type != DType::f32; }
};

ValueRange value_range_of(const Image& image);

/// For a model that was trained on reals within these two `bounds`. Where they count to 255, an
/// 8-bit picture will keep its numbers. Throws InputError, with only the cause, for another scale.
void match_training_scale(Image& image, const std::vector<double>& bounds);

class ValueRanges {
 public:
  void add(const Item& item, const ValueRange& range);

  /// Whether all images so far are integers of only 0 and 1, and some image has both.
  bool are_zeros_and_ones() const { return has_zero_and_one_ && !has_other_values_; }

  /// The lowest and the highest value so far, in a dataset of that `type`.
  std::vector<double> bounds(DType type) const;

  /// Throws InputError where some images evidently count to 255 or more and others to 1, in a
  /// dataset of that `type`.
  void require_one_scale(DType type) const;

 private:
  /// Images that were presumably saved alike: one array, or the files of one split and kind.
  struct Population {
    ValueRange range;
    const Item* largest = nullptr;  ///< The one with the value that is furthest from 0.
    float least_peak = std::numeric_limits<float>::max();  ///< Among those that are not blank.
  };

  std::map<std::tuple<size_t, int32_t, bool, bool>, Population> populations_;
  std::map<const Reader*, size_t> reader_numbers_;
  bool has_zero_and_one_ = false;
  bool has_other_values_ = false;
};

}  // namespace convoy
