#include "mask_decoder.h"

#include <algorithm>
#include <cmath>

#include "packing.h"

namespace convoy {

MaskDecoder::MaskDecoder(const h5::Array& masks, const DatasetLocation& location)
    : place_(masks.place()),
      first_label_(static_cast<double>(location.first_label)),
      ignored_(location.content.ignored ? static_cast<double>(*location.content.ignored) : NAN),
      no_class_(NAN) {
  for (const double value : numbers_in_attribute(masks, no_class_attribute)) no_class_ = value;
}

template <class Value>
void MaskDecoder::decode(int64_t row, std::span<const Value> values, int64_t limit,
                         uint16_t* out) const {
  const auto classes = static_cast<double>(std::min(limit, most_mask_classes));
  for (const double value : values) {
    const bool is_ignored = value == ignored_ || value == no_class_;
    const double label = value - first_label_;
    if (!is_ignored && !(label >= 0 && label < classes && label == static_cast<uint16_t>(label))) {
      place_.fail(
          "row {} has the class {}, but classes must be whole numbers from {} to {}; "
          "check the network's last channels and first_label, or set task.ignore_index "
          "to leave that value out",
          row, value, first_label_, first_label_ + classes - 1);
    }
    *out++ = static_cast<uint16_t>(is_ignored ? 0 : label + 1);
  }
}

template void MaskDecoder::decode(int64_t, std::span<const uint8_t>, int64_t, uint16_t*) const;
template void MaskDecoder::decode(int64_t, std::span<const uint16_t>, int64_t, uint16_t*) const;
template void MaskDecoder::decode(int64_t, std::span<const double>, int64_t, uint16_t*) const;

}  // namespace convoy
