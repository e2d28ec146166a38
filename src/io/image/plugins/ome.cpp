// The XML that describes an OME-TIFF. Each <Image> is a stack, whose <TiffData> elements say which
// pages hold its planes, and in which file, since a dataset may be spread over many.
#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/shape.h"
#include "tiff_stack.h"

namespace convoy {
namespace {

using XmlNode = pugi::xml_node;
using Places = std::map<int64_t, StackIndex>;

/// The child elements of that name, with any namespace prefix.
std::vector<XmlNode> children_named(XmlNode parent, std::string_view name) {
  std::vector<XmlNode> found;
  for (const XmlNode child : parent.children()) {
    const std::string_view full_name = child.name();
    if (full_name.substr(full_name.find(':') + 1) == name) found.push_back(child);
  }
  return found;
}

XmlNode child_named(XmlNode parent, std::string_view name) {
  const std::vector<XmlNode> found = children_named(parent, name);
  return found.empty() ? XmlNode() : found.front();
}

int64_t count_in(XmlNode node, const std::string& attribute, int64_t least, int64_t fallback) {
  const int64_t count = node.attribute(attribute.c_str()).as_llong(fallback);
  if (count >= least && count <= input_limit::sample_values) return count;
  throw InputError("bad OME-XML: {} is {}", attribute, count);
}

/// The identifier of the file that holds these planes; empty if it is the one at hand.
std::string_view uuid_of(XmlNode tiff_data) {
  return trim(child_named(tiff_data, "UUID").child_value());
}

/// SizeC counts each sample of an RGB page.
StackIndex sizes_in(XmlNode pixels, const TiffSummary& file) {
  const int64_t samples =
      count_in(child_named(pixels, "Channel"), "SamplesPerPixel", 1, file.samples);
  return {count_in(pixels, "SizeZ", 1, 1), count_in(pixels, "SizeT", 1, 1),
          ceil_div(count_in(pixels, "SizeC", 1, 1), samples)};
}

/// Adds the pages that `tiff_data` gives to the planes of `pixels`. A null one stands for all.
void add_planes(XmlNode pixels, XmlNode tiff_data, const TiffSummary& file, Places& places) {
  const StackIndex sizes = sizes_in(pixels, file);
  std::string_view order = pixels.attribute("DimensionOrder").as_string("XYCZT");
  if (order.starts_with("XY")) order.remove_prefix(2);
  check_axis_order(order);
  int64_t first_plane = 0;
  int64_t planes = 1;
  for (const char letter : order) {
    const int64_t size = sizes[stack_axes.find(letter)];
    const int64_t first = count_in(tiff_data, fmt::format("First{}", letter), 0, 0);
    if (first >= size) throw InputError("bad OME-XML: First{} is {}", letter, first);
    const int64_t stride = std::exchange(planes, checked_mul(planes, size));
    first_plane += first * stride;
  }
  const int64_t first_page = count_in(tiff_data, "IFD", 0, 0);
  const int64_t by_default = tiff_data.attribute("IFD").empty() ? file.pages : 1;
  const int64_t count = std::min(
      count_in(tiff_data, "PlaneCount", 0, count_in(tiff_data, "NumPlanes", 0, by_default)),
      planes - first_plane);
  if (count > 0 && first_page + count > file.pages) {
    throw InputError("it lacks pages that its OME-XML lists");
  }
  for (int64_t i = 0; i < count; ++i) {
    if (!places.emplace(first_page + i, place_of_plane(first_plane + i, sizes, order)).second) {
      throw InputError("bad OME-XML: it lists page {} twice", first_page + i);
    }
  }
}

/// The part of an <Image> that lies in this file.
struct OmeImage {
  XmlNode pixels;
  std::vector<XmlNode> tiff_data;
  bool is_spread = false;  ///< Whether other files hold more of it.
};

/// A file that does not identify itself must be the only one that is named.
std::string_view own_uuid(XmlNode ome) {
  if (const pugi::xml_attribute own = ome.attribute("UUID")) return own.value();
  std::set<std::string_view> named;
  for (const XmlNode image : children_named(ome, "Image")) {
    for (const XmlNode tiff_data : children_named(child_named(image, "Pixels"), "TiffData")) {
      if (!uuid_of(tiff_data).empty()) named.insert(uuid_of(tiff_data));
    }
  }
  return named.size() == 1 ? *named.begin() : "";
}

std::vector<OmeImage> images_in_file(XmlNode ome) {
  const std::string_view uuid = own_uuid(ome);
  std::vector<OmeImage> images;
  for (const XmlNode element : children_named(ome, "Image")) {
    OmeImage image{child_named(element, "Pixels")};
    image.tiff_data = children_named(image.pixels, "TiffData");
    if (image.tiff_data.empty()) image.tiff_data.emplace_back();
    image.is_spread = std::erase_if(image.tiff_data, [&](XmlNode tiff_data) {
                        return !uuid_of(tiff_data).empty() && uuid_of(tiff_data) != uuid;
                      }) > 0;
    if (!image.tiff_data.empty()) images.push_back(std::move(image));
  }
  return images;
}

/// The stack of just the slices, time points and channels that occur in `places`.
TiffStack compacted(Places places) {
  TiffStack stack;
  for (size_t axis = 0; axis < 3; ++axis) {
    std::map<int64_t, int64_t> ranks;
    for (const auto& [page, place] : places) ranks[place[axis]] = 0;
    stack.sizes[axis] = 0;
    for (auto& [index, rank] : ranks) rank = stack.sizes[axis]++;
    for (auto& [page, place] : places) place[axis] = ranks[place[axis]];
  }
  stack.places = std::move(places);
  return stack;
}

void require_every_plane(const TiffStack& stack, const StackIndex& sizes) {
  std::set<StackIndex> filled;
  for (const auto& [page, place] : stack.places) filled.insert(place);
  const int64_t planes = element_count({sizes.begin(), sizes.end()});
  if (planes > 0 && std::ssize(filled) == planes && std::ssize(stack.places) == planes) return;
  throw InputError("its OME-XML describes {}, but it holds {} of them", count_of(planes, "plane"),
                   stack.places.size());
}

/// In micrometres, which is also OME's default; 0 where it is unknown.
double physical_size(XmlNode pixels, char axis) {
  static const std::map<std::string_view, double> units{
      {"Å", 1e-4}, {"nm", 1e-3}, {"µm", 1}, {"um", 1}, {"mm", 1e3}, {"cm", 1e4}, {"m", 1e6}};
  const std::string name = fmt::format("PhysicalSize{}", axis);
  const auto unit = units.find(pixels.attribute((name + "Unit").c_str()).as_string("µm"));
  if (unit == units.end()) return 0;
  const double size = pixels.attribute(name.c_str()).as_double() * unit->second;
  return std::isfinite(size) && size > 0 ? size : 0;
}

/// Smaller images beside the first are previews or photos of the slide's label. Others are samples
/// in their own right, which must not get lost.
void require_one_sample(const std::vector<OmeImage>& images) {
  const auto area = [](const OmeImage& image) {
    return count_in(image.pixels, "SizeX", 1, 1) * count_in(image.pixels, "SizeY", 1, 1);
  };
  const auto is_sample = [&](const OmeImage& image) { return area(image) >= area(images[0]); };
  if (std::ranges::count_if(images, is_sample) == 1) return;
  throw InputError(
      "it holds {} separate images (OME series); give each a file of its own, as with Bio-Formats' "
      "`bfconvert x.ome.tif x_%s.ome.tif`",
      images.size());
}

}  // namespace

std::optional<TiffStack> ome_stack(const TiffSummary& file) {
  if (!contains(file.description, "<OME") && !contains(file.description, ":OME")) {
    return std::nullopt;
  }
  pugi::xml_document xml;
  const pugi::xml_parse_result parsed = xml.load_string(file.description.c_str());
  const XmlNode ome = child_named(xml, "OME");
  if (ome.empty()) return std::nullopt;
  if (!parsed) throw InputError("bad OME-XML: {}", parsed.description());
  const std::vector<OmeImage> images = images_in_file(ome);
  if (images.empty() && file.pages == 1) return std::nullopt;
  if (images.empty()) {
    throw InputError(
        "it is one of several OME-TIFF files, and does not say which slices and channels its own "
        "pages are; join the files with Bio-Formats' `bfconvert`");
  }
  require_one_sample(images);

  const OmeImage& image = images.front();
  Places places;
  for (const XmlNode tiff_data : image.tiff_data) add_planes(image.pixels, tiff_data, file, places);
  TiffStack stack = compacted(std::move(places));
  require_every_plane(stack, image.is_spread ? stack.sizes : sizes_in(image.pixels, file));
  const std::array spacing{physical_size(image.pixels, 'Z'), physical_size(image.pixels, 'Y'),
                           physical_size(image.pixels, 'X')};
  if (stack.sizes[0] > 1 && std::ranges::min(spacing) > 0) stack.spacing = spacing;
  if (images.size() > 1) stack.caveat = "left out the smaller images that OME-TIFF files also hold";
  if (image.is_spread) {
    stack.caveat =
        "took each of these files as a sample, though it holds only a part of an OME image; to"
        " have the whole, join its files with Bio-Formats' `bfconvert`";
  }
  return stack;
}

}  // namespace convoy
