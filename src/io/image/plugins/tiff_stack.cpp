#include "tiff_stack.h"

#include <algorithm>
#include <cctype>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"

namespace convoy {
namespace {

/// One whose planes are all the file's pages. `writer` is the program that described them.
TiffStack stack_of_all_pages(const TiffSummary& file, const StackIndex& sizes,
                             std::string_view order, std::string_view writer) {
  check_axis_order(order);
  const auto [slices, times, channels] = sizes;
  if (file.pages % slices != 0 || file.pages / slices % times != 0 ||
      file.pages / slices / times != channels) {
    throw InputError("it has {}, but {} describes {}, {} and {}", count_of(file.pages, "page"),
                     writer, count_of(slices, "slice"), count_of(times, "time point"),
                     count_of(channels, "channel"));
  }
  TiffStack stack{sizes};
  for (int64_t page = 0; page < file.pages; ++page) {
    stack.places[page] = place_of_plane(page, sizes, order);
  }
  return stack;
}

std::string imagej_text(const std::string& description, const std::string& key) {
  const size_t found = description.find(fmt::format("\n{}=", key));
  if (!description.starts_with("ImageJ") || found == std::string::npos) return "";
  const size_t start = found + key.size() + 2;
  return description.substr(start, description.find('\n', start) - start);
}

/// What tifffile writes about an array: its "shape", and perhaps its "axes". Else null.
Tree tifffile_record(const std::string& description) {
  if (!description.starts_with('{')) return {};
  try {
    return parse_json(description, "the description", input_limit::json_values);
  } catch (const InputError&) {
    return {};  // A description is free text.
  }
}

/// The array's first axes, along which the pages lie; none if the shape is not the pages'.
Shape axes_across_pages(const Tree& shape, int64_t page_values) {
  Shape extents;
  for (const Tree& extent : shape.items()) {
    if (!extent.is(Tree::Kind::integer) || extent.integer() < 1) return {};
    extents.push_back(extent.integer());
  }
  for (; page_values > 1; extents.pop_back()) {
    if (extents.empty() || page_values % extents.back() != 0) return {};
    page_values /= extents.back();
  }
  return extents;
}

}  // namespace

StackIndex place_of_plane(int64_t plane, const StackIndex& sizes, std::string_view order) {
  StackIndex place{};
  for (const char letter : order) {
    const size_t axis = stack_axes.find(letter);
    place[axis] = plane % sizes[axis];
    plane /= sizes[axis];
  }
  return place;
}

void check_axis_order(std::string_view order) {
  if (std::ranges::is_permutation(order, stack_axes)) return;
  throw InputError("its description gives the axes as '{}', and not as Z, C and T", order);
}

double imagej_number(const std::string& description, const std::string& key) {
  return std::strtod(imagej_text(description, key).c_str(), nullptr);
}

std::optional<TiffStack> imagej_stack(const TiffSummary& file) {
  const auto count = [&](const char* key) {
    return std::max<int64_t>(1, leading_integer(imagej_text(file.description, key)));
  };
  StackIndex sizes{count("slices"), count("frames"), count("channels")};
  int64_t pages = count("images");
  // Bio-Formats counts each colour of an RGB page as a channel and as an image.
  if (pages > file.pages && sizes[2] % file.samples == 0) {
    sizes[2] /= file.samples;
    pages /= file.samples;
  }
  if (pages > file.pages) {
    throw InputError("it lacks pages that its ImageJ description counts; save it as a BigTIFF");
  }
  const bool has_one_axis = sizes[2] == 1 && (sizes[0] == 1 || sizes[1] == 1);
  if (has_one_axis || file.pages == 1) return std::nullopt;
  std::string order = imagej_text(file.description, "order");
  for (char& letter : order) letter = static_cast<char>(std::toupper(static_cast<uint8_t>(letter)));
  return stack_of_all_pages(file, sizes, order.empty() ? "CZT" : order, "ImageJ");
}

std::optional<TiffStack> tifffile_stack(const TiffSummary& file) {
  const Tree record = tifffile_record(file.description);
  const Shape extents = axes_across_pages(record.get("shape"), file.page_values);
  std::string names = record.get("axes").is(Tree::Kind::text) ? record.get("axes").text() : "";
  names.resize(extents.size(), '?');
  StackIndex sizes{1, 1, 1};
  std::string order;
  for (size_t i = extents.size(); i-- > 0;) {
    if (extents[i] == 1) continue;
    order += names[i];
    if (const size_t axis = stack_axes.find(names[i]); axis < 3) sizes[axis] = extents[i];
  }
  if (file.pages == 1 || (order.size() <= 1 && order != "C")) return std::nullopt;
  if (order.find_first_not_of(stack_axes) != std::string::npos) {
    throw InputError(
        "its pages form a grid of {}, and nothing says which axis holds the slices or the "
        "channels; have tifffile save it with names for them, such as metadata={{'axes': 'ZCYX'}}",
        format_shape(extents));
  }
  for (const char axis : stack_axes) {
    if (order.find(axis) == std::string::npos) order += axis;
  }
  return stack_of_all_pages(file, sizes, order, "tifffile");
}

}  // namespace convoy
