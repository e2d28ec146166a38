#include "mask_style.h"

#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/record.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

PackedColour colour_named(const Tree& name) {
  const std::string& text = name.text();
  if (text == colour_name(transparent_colour)) return transparent_colour;
  if (text.size() == 7 && text.find_first_not_of("0123456789abcdef", 1) == std::string::npos) {
    return static_cast<PackedColour>(std::stoul(text.substr(1), nullptr, 16));
  }
  throw InputError("the recorded colour '{}' of a mask is damaged", text);
}

Image mask_of_values(ImageFormat format, std::span<const uint16_t> classes,
                     const std::vector<int64_t>& values) {
  const int64_t highest = std::ranges::max(values);
  format.channels = 1;
  format.type = highest <= UINT8_MAX ? DType::u8 : highest <= UINT16_MAX ? DType::u16 : DType::f32;
  Image mask(format);
  with_pixel_type(format.type, [&, to = mask.bytes.data()]<class Value>(Value) {
    for (int64_t i = 0; i < std::ssize(classes); ++i)
      store_unaligned(to, i, static_cast<Value>(values[classes[i]]));
  });
  return mask;
}

Image mask_of_colours(ImageFormat format, std::span<const uint16_t> classes,
                      const std::vector<PackedColour>& colours, bool has_alpha) {
  format.channels = has_alpha ? 4 : 3;
  format.type = DType::u8;
  Image mask(format);
  const auto pixels = transformed(colours, bytes_of_colour);
  uint8_t* to = mask.bytes.data();
  for (const uint16_t number : classes)
    to = std::copy_n(pixels[number].begin(), format.channels, to);
  return mask;
}

}  // namespace

std::string colour_name(PackedColour colour) {
  return colour == transparent_colour ? "transparent" : fmt::format("#{:06x}", colour);
}

MaskStyle MaskStyle::from_record(const Tree& record) {
  MaskStyle style{from_tree<std::vector<int64_t>>(record.get("mask_values")),
                  transformed(record.get("mask_colours").items(), colour_named)};
  const bool has_palette = !style.values.empty() && !style.colours.empty();
  const auto is_wrong = [&](int64_t value) {
    return value < 0 || (has_palette && value > UINT8_MAX);
  };
  if (std::ranges::any_of(style.values, is_wrong) ||
      (has_palette && style.values.size() != style.colours.size())) {
    throw InputError("the recorded mask values {} are damaged", to_json(record.get("mask_values")));
  }
  return style;
}

void MaskStyle::add_to(Tree& record) const {
  if (!values.empty()) record.set("mask_values", Tree::list_of(values));
  if (!colours.empty())
    record.set("mask_colours", Tree::list_of(transformed(colours, colour_name)));
}

Image drawn_mask(ImageFormat format, std::span<const uint16_t> classes, const MaskStyle& style,
                 MaskColours possible) {
  const size_t count = std::ranges::max(classes) + size_t{1};
  const size_t known = std::max(style.values.size(), style.colours.size());
  if (known > 0 && count > known) {
    throw InputError(
        "the model predicts the class {}, but the training masks had only {} classes; give its "
        "last "
        "layer as many outputs",
        count - 1, known);
  }
  const bool has_all = possible == MaskColours::palette_and_alpha;
  if (style.values.empty() && !style.colours.empty() && possible != MaskColours::none) {
    return mask_of_colours(format, classes, style.colours,
                           has_all && is_among(transparent_colour, style.colours));
  }
  std::vector<int64_t> values = style.values;
  if (values.empty()) {
    values.resize(count);
    std::iota(values.begin(), values.end(), 0);
  }
  Image mask = mask_of_values(format, classes, values);
  if (!has_all || style.colours.empty()) return mask;
  mask.palette.resize(std::ranges::max(values) + 1);
  for (size_t i = 0; i < values.size(); ++i) mask.palette[values[i]] = style.colours[i];
  return mask;
}

}  // namespace convoy
