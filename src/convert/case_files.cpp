#include "convoy/convert/case_files.h"

#include <map>
#include <set>

#include "convoy/base/error_context.h"
#include "convoy/base/record.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/npy.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/output_names.h"
#include "pairs/mask_style.h"
#include "pairs/modalities.h"
#include "preprocess.h"
#include "sources/folder_layout.h"
#include "value_ranges.h"

namespace convoy {
namespace {

Image decoded_file(const Path& file, const DecodeOptions& options) {
  return decode_image(read_image_file(*open_stream(file)), options);
}

std::vector<std::string> paths_without_masks(std::vector<std::string> paths) {
  leave_out_masks(find_masks(tree_of_images(paths), paths), paths);
  std::erase(paths, "");
  return paths;
}

/// A file such as "case_0002" would pass for a case of its own, beside "case_0000" and "case_0001".
void refuse_spare_channels(const std::vector<FileGroup>& groups, const Path& folder,
                           const std::vector<std::string>& suffixes) {
  if (suffixes.empty() || !is_channel_number(suffixes[0])) return;
  const std::vector<std::string> names = transformed(groups, &FileGroup::name);
  const std::set<std::string> cases(names.begin(), names.end());
  const std::string next = fmt::format("{:04}", suffixes.size());
  for (const FileGroup& spare : group_by_suffix(names, {next})) {
    const std::string& file = names[spare.files[0]];
    if (spare.name == file || !cases.contains(spare.name)) continue;
    throw InputError("{} is a further channel of its case, but the model takes only {}; remove it",
                     folder / file, join(suffixes));
  }
}

/// The cases among the `paths`, which lead from the `folder`. Each is named by its own such path.
std::vector<CaseFiles> cases_among(const std::vector<std::string>& paths, const Path& folder,
                                   const std::vector<std::string>& suffixes) {
  const std::vector<std::string> images = paths_without_masks(paths);
  const Path top = std::filesystem::absolute(folder / ".").lexically_normal().parent_path();
  const std::vector<FileGroup> groups = group_by_suffix(images, suffixes, top.filename());
  refuse_spare_channels(groups, folder, suffixes);
  return transformed(groups, [&](const FileGroup& group) {
    const auto files = transformed(group.files, [&](size_t i) { return folder / images[i]; });
    if (group.problem.empty()) return CaseFiles{files, group.name};
    throw InputError("cannot use {}: {}", files[0], group.problem);
  });
}

/// Chooses the endings of the masks. A TIFF file may hold a picture or a volume, and a model takes
/// only one of the two, so the first that can be read speaks for all.
class MaskNamer {
 public:
  Path name_for(const CaseFiles& source) {
    const std::string name = source.name;
    const size_t stem_end = name.size() - image_extension_length(name);
    const std::string ending = lowercase(name.substr(stem_end));
    if (is_among(ending, {".nii", ".nii.gz", ".npy"})) return name;
    if (!is_among(ending, {".tif", ".tiff", ""}) || !holds_volumes(source.files[0])) {
      return name.substr(0, stem_end) + ".png";
    }
    return ending.empty() ? name + ".tif" : name;
  }

 private:
  bool holds_volumes(const Path& file) {
    try {
      if (!are_volumes_) are_volumes_ = decoded_file(file, {}).format.is_volume();
      return *are_volumes_;
    } catch (const InputError&) {
      return false;  // Reading the case will refuse or skip it.
    }
  }

  std::optional<bool> are_volumes_;
};

/// A scan may be saved in a wider type than its numbers need.
Image narrowed_to(const Image& image, DType type) {
  ImageFormat format = image.format;
  format.type = type;
  Image narrow = image.with_format(format);
  for (int64_t i = 0, count = format.values(); i < count; ++i) {
    narrow.set_value(i, image.value(i));
    if (image.is_measurement && narrow.value(i) == image.value(i)) continue;
    throw InputError("it holds {}, but the model takes {}; save it like the training data",
                     name_of(image.format.type), name_of(type));
  }
  return narrow;
}

void require_kind(const ImageFormat& found, const CaseFormat& format) {
  if (found.extents().size() != format.axes) {
    throw InputError("it is {}, but the model takes {}", found.is_volume() ? "a volume" : "flat",
                     found.is_volume() ? "flat images" : "volumes");
  }
  // Grey and colour become each other, but a scan's three modalities are no colours.
  const bool is_convertible = found.channels * format.channels == 3 && !found.is_volume();
  if (found.channels == format.channels || is_convertible) return;
  throw InputError("it has {}, but the model takes {}", count_of(found.channels, "channel"),
                   format.channels);
}

}  // namespace

void require_input(const Path& input) {
  std::error_code absent;
  if (std::filesystem::exists(input, absent)) return;
  throw InputError("{} does not exist; give images, folders of them, or FILE.h5:SPLIT", input);
}

std::vector<CaseFiles> find_case_files(std::span<const Path> inputs, const Tree& preprocessing) {
  const auto suffixes = from_tree<std::vector<std::string>>(preprocessing.get("file_suffixes"));
  std::vector<CaseFiles> cases;
  std::vector<std::string> files;
  for (const Path& input : inputs) {
    require_input(input);
    if (std::filesystem::is_directory(input)) {
      const auto paths = transformed(list_pictures(input), &Path::native);
      append(cases, cases_among(paths, input, suffixes));
    } else {
      files.push_back(input);
    }
  }
  for (const CaseFiles& loose : cases_among(files, "", suffixes))
    cases.push_back({loose.files, loose.name.filename()});

  MaskNamer namer;
  std::map<Path, Path> sources;
  for (CaseFiles& source : cases) {
    source.name = namer.name_for(source);
    const auto [earlier, is_new] = sources.emplace(source.name, source.files[0]);
    if (is_new) continue;
    throw InputError(
        "{} and {} would both get the mask {}; give a folder that holds both, or rename one",
        earlier->second, source.files[0], source.name);
  }
  return cases;
}

std::vector<CaseFiles> cases_in_array(const Path& file, const std::string& layout) {
  const auto array = std::make_shared<const NpyImages>(file, layout);
  std::vector<CaseFiles> cases(array->count());
  for (int64_t row = 0; row < array->count(); ++row) {
    cases[row] = {
        {file}, numbered_png("", row, array->count()).replace_extension(".npy"), array, row};
  }
  return cases;
}

Image read_case(const CaseFiles& source, const CaseFormat& format, const Tree& preprocessing,
                const std::function<void(DType)>& before_scaling) {
  Preprocessing steps = read_preprocessing_record(preprocessing);
  steps.size.clear();
  steps.spacing.clear();
  const auto names = transformed(source.files, &Path::native);
  const auto read = [&](const std::string& file) {
    const auto decode = [&] {
      if (source.array) return source.array->read(source.row);
      Image found = decoded_file(file, {.legacy_tiff = is_legacy_record(preprocessing)});
      if (format.axes == 2 && is_array_file(file)) {
        found = with_axis_as_channels(std::move(found), format.channels / std::ssize(names));
      }
      return without_alpha(std::move(found), steps.alpha);
    };
    return file == names[0] ? decode() : while_reading(file, decode);
  };
  Image image = joined_channels(transformed(names, read), names);
  if (preprocessing.has("value_range") && steps.window.empty() && !steps.z_score) {
    match_training_scale(image, from_tree<std::vector<double>>(preprocessing.at("value_range")));
  }
  if (format.channels == 1 && image.format.channels == 3 && format.axes == 2) steps.channels = 1;
  image = preprocessed(std::move(image), steps);
  require_kind(image.format, format);
  if (size_of(image.format.type) > size_of(format.pixel_type)) {
    image = narrowed_to(image, format.pixel_type);
  }
  const bool is_scaled =
      format.pixel_type == DType::f32 && image.format.type != DType::f32 && !image.is_measurement;
  if (is_scaled && before_scaling) before_scaling(image.format.type);
  return with_channels(widened(std::move(image), format.pixel_type), format.channels);
}

std::string encode_mask(const CaseFiles& source, const Extents& extents,
                        std::span<const uint16_t> classes, const Tree& preprocessing) {
  const MaskStyle style = MaskStyle::from_record(preprocessing);
  const ImageFormat flat{.height = extents[1], .width = extents[2]};
  const ImageFormat volume{.height = extents[1], .width = extents[2], .depth = extents[0]};
  ensure(std::ssize(classes) == volume.values(), "each position has a class");
  const std::string ending = lowercase(source.name.extension().native());
  if (ending == ".nii" || ending == ".gz") {
    const Image mask = drawn_mask(volume, classes, style, MaskColours::none);
    const Path& scan = source.files.at(0);
    const std::string file =
        while_reading(scan, [&] { return encode_nifti_like(open_stream(scan), mask); });
    return ending == ".gz" ? gzipped(file) : file;
  }
  if (ending == ".npy") {
    return encode_npy(
        drawn_mask(extents[0] > 1 ? volume : flat, classes, style, MaskColours::none));
  }
  if (ending != ".png") return encode_tiff(drawn_mask(volume, classes, style, MaskColours::rgb));
  const Image mask = drawn_mask(flat, classes, style, MaskColours::palette_and_alpha);
  if (mask.format.type != DType::f32 && extents[0] == 1) return encode_png(mask);
  throw InputError("the mask of {} is a volume or has values above 65535, so no PNG can hold it",
                   source.files.at(0));
}

}  // namespace convoy
