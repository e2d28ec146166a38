// A table that was given in place of images. It is never converted, but the advice depends on it.
#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/io/image/codec.h"
#include "labels/label_text.h"
#include "source.h"

namespace convoy {
namespace {

/// Whether it names no image, and has a heading such as "pixel0" or a row of many numbers.
bool seems_to_hold_pixels(std::string start) {
  constexpr int64_t fewest_pixels = 16;
  const auto is_divider = [](char each) { return contains(",;\t|\"[]", {&each, 1}); };
  std::ranges::replace_if(start, is_divider, ' ');
  std::ranges::replace(start, '\r', '\n');
  const auto is_number = [](const std::string& cell) { return number_in(cell).has_value(); };
  bool has_pixels = contains(lowercase(start), "pixel");
  for (const std::string& line : split(start, '\n')) {
    const std::vector<std::string> cells = split(line, ' ');
    if (std::ranges::any_of(cells, image_extension_length)) return false;
    has_pixels = has_pixels || std::ranges::count_if(cells, is_number) >= fewest_pixels;
  }
  return has_pixels;
}

}  // namespace

void refuse_table_of_pixels(const std::string& name,
                            const std::function<std::unique_ptr<Stream>()>& open) {
  constexpr int64_t start_bytes = 1 << 18;
  const auto read_start = [&] { return inflated(open())->read_up_to(start_bytes); };
  if (!seems_to_hold_pixels(while_reading(name, read_start))) return;
  throw InputError(
      "{} seems to hold pixels, which convert does not read from a table. Load them with NumPy or "
      "pandas, write them with np.savez(\"data.npz\", x=pixels.reshape(-1, height, width), "
      "y=labels), and convert that file",
      name);
}

}  // namespace convoy
