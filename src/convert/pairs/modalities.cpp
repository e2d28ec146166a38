#include "modalities.h"

#include <cmath>
#include <map>
#include <optional>

#include "convoy/base/error.h"
#include "convoy/io/box_copy.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/file_set.h"
#include "preprocess.h"

namespace convoy {
namespace {

/// A file's place in its case.
struct SuffixedFile {
  size_t channel = 0;
  std::string case_path;  ///< Without an ending.
};

/// The longest suffix counts, so that "t1_gd" is not taken for "gd".
std::optional<SuffixedFile> place_in_case(const std::string& path,
                                          const std::vector<std::string>& suffixes,
                                          const std::string& top_name) {
  const std::string_view stem = stem_of(path);
  const std::string folder = path.substr(0, path.size() - base_name(path).size());
  for (size_t start = 0; start < stem.size(); ++start) {
    if (start > 0 && !contains(suffix_separators, stem.substr(start - 1, 1))) continue;
    const auto suffix = std::ranges::find(suffixes, lowercase(stem.substr(start)));
    if (suffix == suffixes.end()) continue;
    const auto channel = static_cast<size_t>(suffix - suffixes.begin());
    if (start > 1) return SuffixedFile{channel, folder + std::string(stem.substr(0, start - 1))};
    return SuffixedFile{channel, folder.empty() ? top_name : folder.substr(0, folder.size() - 1)};
  }
  return std::nullopt;
}

/// `by_channel` has the files that were found for each suffix.
FileGroup group_of(const std::string& case_path, const std::vector<std::vector<size_t>>& by_channel,
                   const std::vector<std::string>& paths,
                   const std::vector<std::string>& suffixes) {
  FileGroup group;
  for (size_t channel = 0; channel < suffixes.size(); ++channel) {
    const std::vector<size_t>& files = by_channel[channel];
    append(group.files, files);
    if (files.empty()) {
      group.problem = fmt::format("its case lacks the file for the channel {}, of {}",
                                  suffixes[channel], join(suffixes));
    } else if (files.size() > 1) {
      group.problem = fmt::format("its case has two files for one channel, {} and {}",
                                  paths[files[0]], paths[files[1]]);
    }
  }
  const std::string& first = paths[group.files.at(0)];
  group.name = case_path + first.substr(first.size() - image_extension_length(first));
  return group;
}

double greatest_distance(const ScanCorners& first, const ScanCorners& second) {
  double greatest = 0;
  for (size_t i = 0; i < first.size(); ++i) {
    greatest = std::max(greatest, std::hypot(first[i][0] - second[i][0], first[i][1] - second[i][1],
                                             first[i][2] - second[i][2]));
  }
  return greatest;
}

}  // namespace

std::string_view stem_of(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.substr(0, name.size() - image_extension_length(name));
}

bool is_channel_number(std::string_view suffix) {
  return suffix.size() == 4 && is_digits(suffix);
}

std::vector<FileGroup> group_by_suffix(const std::vector<std::string>& paths,
                                       const std::vector<std::string>& suffixes,
                                       const std::string& top_name) {
  std::vector<FileGroup> groups;
  std::map<std::string, std::vector<std::vector<size_t>>> cases;
  for (size_t file = 0; file < paths.size(); ++file) {
    if (const std::optional<SuffixedFile> place = place_in_case(paths[file], suffixes, top_name)) {
      auto& by_channel = cases.try_emplace(place->case_path, suffixes.size()).first->second;
      by_channel[place->channel].push_back(file);
    } else {
      groups.push_back({paths[file], {file}});
    }
  }
  for (const auto& [case_path, by_channel] : cases)
    groups.push_back(group_of(case_path, by_channel, paths, suffixes));
  std::ranges::stable_sort(groups, {}, &FileGroup::name);
  return groups;
}

std::string misalignment(const ImageOutline& image, const ImageOutline& other) {
  if (image.corners.has_value() != other.corners.has_value()) {
    return "is in another format, and only the NIfTI file says which way its axes run";
  }
  if (image.format.extents() != other.format.extents()) {
    return fmt::format("is {}, and not {}", format_shape(other.format.extents()),
                       format_shape(image.format.extents()));
  }
  if (image.spacing[0] > 0 && other.spacing[0] > 0 &&
      !is_same_spacing(image.spacing, other.spacing)) {
    return fmt::format("has voxels of {}, and not {}", describe_spacing(other.spacing),
                       describe_spacing(image.spacing));
  }
  if (!image.corners || !other.corners) return "";
  // Programs round an affine differently, but a shift of under half a voxel moves no label.
  const double distance = greatest_distance(*image.corners, *other.corners);
  if (distance < 0.5 * std::ranges::min(image.spacing)) return "";
  return fmt::format("has another affine, which puts its voxels up to {:.3g} mm away", distance);
}

bool is_array_file(std::string_view path) {
  return lowercase(path).ends_with(".npy");
}

Image with_axis_as_channels(Image array, int64_t channels) {
  const ImageFormat found = array.format;
  const bool is_first = found.depth == channels;
  if (!found.is_volume() || found.channels > 1 || is_first == (found.width == channels))
    return array;
  if (!is_first) {
    array.format = {found.depth, found.height, channels, found.type};
    return array;
  }
  Image flat = array.with_format({found.height, found.width, channels, found.type});
  const int64_t bytes = size_of(found.type);
  const int64_t pixels = found.height * found.width;
  const std::array axes{BoxAxis{channels, pixels * bytes, bytes},
                        BoxAxis{pixels, bytes, channels * bytes}};
  copy_box(axes, bytes, reinterpret_cast<const std::byte*>(array.bytes.data()),
           reinterpret_cast<std::byte*>(flat.bytes.data()));
  return flat;
}

ImageOutline joined_outline(const std::vector<ImageOutline>& files,
                            const std::vector<std::string>& names) {
  ImageOutline all = files.at(0);
  for (size_t i = 1; i < files.size(); ++i) {
    if (const std::string fault = misalignment(files[0], files[i]); !fault.empty()) {
      throw InputError("its channel in {} {}", names[i], fault);
    }
    const ImageFormat& format = files[i].format;
    all.format.channels += format.channels;
    if (size_of(format.type) > size_of(all.format.type)) all.format.type = format.type;
  }
  check_pixel_count(all.format);
  return all;
}

Image joined_channels(std::vector<Image> files, const std::vector<std::string>& names) {
  if (files.size() == 1) return std::move(files[0]);
  const ImageFormat format = joined_outline({files.begin(), files.end()}, names).format;
  Image all = files[0].with_format(format);
  int64_t channel = 0;
  for (Image& file : files) {
    const Image part = widened(std::move(file), format.type);
    copy_channels(part, {0, part.format.channels}, all, channel);
    channel += part.format.channels;
    if (part.caveat != nullptr) all.caveat = part.caveat;
  }
  return all;
}

}  // namespace convoy
