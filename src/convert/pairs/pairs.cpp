#include "pairs.h"

#include <utility>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/data/foreign/names.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/text/csv.h"
#include "labels/labelling.h"
#include "labels/side_text.h"
#include "modalities.h"
#include "sources/folder_layout.h"
#include "sources/mask_name.h"

namespace convoy {
namespace {

struct ImagesAndMasks {
  std::vector<PairedFile> images;
  std::vector<PairedFile> masks;
};

bool has_digit(std::string_view text) {
  return text.find_first_of("0123456789") != std::string::npos;
}

/// `rival` is what else the source has that could be learned.
[[noreturn]] void refuse_masks_or_classes(const std::string& rival,
                                          const std::vector<std::string>& masks,
                                          const ConvertOptions& options) {
  const auto sources = transformed(sources_of(options), [](const NamedSplit& source) {
    return fmt::format("--masks {}", source.source);
  });
  throw InputError(
      "the source seems to hold segmentation masks ({}): {}. It also has {}, so it is unclear what "
      "is to be learned. Give {} to segment, --skip-masks to convert the images alone, or "
      "--keep-masks if these are ordinary images",
      masks.size(), join_first(masks), rival, join(sources, " "));
}

/// Folders that are named in words, and hold numbered images, look like classes. A case's folder
/// has a number itself.
void refuse_class_folders(const ImagesAndMasks& found, const ConvertOptions& options) {
  std::set<std::string> classes;
  for (const PairedFile& image : found.images) {
    if (!image.place.empty() && !has_digit(image.place) && has_digit(stem_of(image.path))) {
      classes.emplace(trim(image.place));
    }
  }
  if (classes.size() < 2) return;
  refuse_masks_or_classes(fmt::format("folders that look like classes ({})",
                                      join_first({classes.begin(), classes.end()})),
                          transformed(found.masks, &PairedFile::path), options);
}

/// Sorts the source's files into images and the masks that their names show.
void add_found_masks(const ImageListing& listing, ImagesAndMasks& found) {
  for (PairedFile& file : paired_files(*listing.files, listing.paths, listing.source.name)) {
    const bool is_mask = std::ranges::binary_search(listing.masks, file.index);
    (is_mask ? found.masks : found.images).push_back(std::move(file));
  }
}

/// The path by which the source's files know the `folder`, with a last slash; or nothing if that
/// lies elsewhere. An archive's folder has no place on disk, and is named by the end of its own
/// path.
std::optional<std::string> folder_inside(const ImageListing& listing, const Path& folder) {
  std::error_code absent;
  if (listing.files->is_archive()) {
    if (std::filesystem::exists(folder, absent)) return std::nullopt;
    return (folder.lexically_normal() / "").string();
  }
  const Path relative = std::filesystem::absolute(folder).lexically_normal().lexically_relative(
      std::filesystem::absolute(listing.source.source).lexically_normal());
  if (relative.empty() || *relative.begin() == "..") return std::nullopt;
  return (relative / "").string();
}

/// Moves the files of that folder from the listing to the `masks`. Returns whether there were any.
bool take_masks_inside(ImageListing& listing, const Path& folder, std::vector<PairedFile>& masks) {
  const std::optional<std::string> prefix = folder_inside(listing, folder);
  if (!prefix) return false;
  std::vector<std::string> paths(listing.paths.size());
  for (size_t index = 0; index < paths.size(); ++index) {
    const std::string& path = listing.files->entries()[index].path;
    const bool is_below = listing.files->is_archive() && contains(path, '/' + *prefix);
    if (path.starts_with(*prefix) || is_below) std::swap(paths[index], listing.paths[index]);
  }
  const std::vector<PairedFile> taken = paired_files(*listing.files, paths, listing.source.name);
  append(masks, taken);
  return !taken.empty();
}

void add_masks_of(const Path& source, const std::string& split, const ConvertOptions& options,
                  Catalogue& catalogue, std::vector<PairedFile>& masks) {
  FileSet& files = *catalogue.file_sets.emplace_back(open_mask_source(source));
  const auto found = paired_files(files, image_paths(files, source, options.encoding), split);
  if (found.empty()) throw InputError("--masks names {}, which holds no images", source);
  append(masks, found);
}

/// Each of --masks is a source itself, a folder inside one, or lies elsewhere. With as many as
/// there are sources, each belongs to the source in its position.
ImagesAndMasks files_with_given_masks(std::vector<ImageListing>& sources,
                                      const ConvertOptions& options, Catalogue& catalogue) {
  ImagesAndMasks found;
  std::set<const ImageListing*> with_own_masks;
  for (size_t i = 0; i < options.masks.size(); ++i) {
    bool is_inside = false;
    for (ImageListing& listing : sources) {
      std::error_code absent;
      const bool is_same =
          std::filesystem::equivalent(listing.source.source, options.masks[i], absent);
      if (is_same) with_own_masks.insert(&listing);
      is_inside = is_same || take_masks_inside(listing, options.masks[i], found.masks) || is_inside;
    }
    if (is_inside) continue;
    const bool has_own_source = sources.size() > 1 && options.masks.size() == sources.size();
    add_masks_of(options.masks[i], has_own_source ? sources[i].source.name : "", options, catalogue,
                 found.masks);
  }
  for (ImageListing& listing : sources) {
    if (with_own_masks.contains(&listing)) {
      add_found_masks(listing, found);
      continue;
    }
    leave_out_masks(listing.masks, listing.paths);
    append(found.images, paired_files(*listing.files, listing.paths, listing.source.name));
  }
  return found;
}

ImagesAndMasks files_of(std::vector<ImageListing>& sources, const ConvertOptions& options,
                        Catalogue& catalogue) {
  ImagesAndMasks found;
  if (options.masks.empty()) {
    for (const ImageListing& listing : sources) add_found_masks(listing, found);
  } else {
    found = files_with_given_masks(sources, options, catalogue);
  }
  if (found.images.empty() || found.masks.empty()) {
    throw InputError(
        "found no {} in {}; give the images' folder as the SOURCE, and the masks' with --masks",
        found.masks.empty() ? "masks" : "images beside the masks", sources[0].source.source);
  }
  std::ranges::stable_sort(found.masks, {}, &PairedFile::path);
  if (options.masks.empty()) refuse_class_folders(found, options);
  return found;
}

/// It lies in the source, or beside a source that is the folder "imagesTr".
DatasetJson find_dataset_json(const Path& source, const ConvertOptions& options,
                              Catalogue& catalogue) {
  const auto is_json = [](const SideFile& file) {
    return base_name(file.path()) == "dataset.json";
  };
  const auto found = std::ranges::find_if(catalogue.side_files, is_json);
  if (found != catalogue.side_files.end()) {
    if (std::ranges::count_if(catalogue.side_files, is_json) > 1) {
      throw InputError("there are several dataset.json files; convert one dataset at a time");
    }
    DatasetJson json = parse_dataset_json(read_side_text(*found, options.encoding),
                                          found->files->name_of(found->index));
    found->is_used = !json.file.empty();
    return json;
  }
  std::error_code absent;
  const Path folder = std::filesystem::weakly_canonical(source, absent);
  const Path beside = folder.parent_path() / "dataset.json";
  if (!folder.filename().native().starts_with("imagesT") || !is_present(beside)) return {};
  return parse_dataset_json(use_side_text(beside, options.encoding, catalogue), beside);
}

/// A file such as "case_7/imaging.nii" is known by its folder, as a case of several files is.
std::string case_name(const FileGroup& group) {
  const std::string folder = Path(group.name).parent_path();
  if (folder.empty() || !MaskName(stem_of(group.name)).subject.empty()) return group.name;
  return folder + group.name.substr(group.name.size() - image_extension_length(group.name));
}

class CaseLister {
 public:
  CaseLister(ImagesAndMasks found, const ConvertOptions& options, Catalogue& catalogue)
      : found_(std::move(found)),
        matches_(match_masks(found_.images, found_.masks)),
        options_(options),
        catalogue_(catalogue),
        pairs_(*catalogue.pairs),
        items_of_masks_(found_.masks.size()) {
    if (std::ranges::all_of(matches_, [](const MaskMatch& match) { return match.masks.empty(); })) {
      throw InputError(
          "no mask is named after an image: the images have names such as {}, and the masks such "
          "as {}. Give each mask its image's name, or convert the images alone with --skip-masks",
          found_.images[0].path, found_.masks[0].path);
    }
    pairs_.suffixes = channel_suffixes(matches_);
  }

  void add_cases_in(FileSet& files) {
    Reader& reader = add_file_reader(files, catalogue_);
    std::vector<size_t> own;
    for (size_t image = 0; image < found_.images.size(); ++image) {
      if (found_.images[image].files == &files) own.push_back(image);
    }
    const auto paths = transformed(own, [&](size_t image) { return found_.images[image].path; });
    for (FileGroup& group : group_by_suffix(paths, pairs_.suffixes)) {
      for (size_t& file : group.files) file = own[file];
      add_case(group, reader);
    }
  }

  /// Each mask must belong to exactly one case.
  void check_masks() {
    for (size_t mask = 0; mask < found_.masks.size(); ++mask) {
      const std::vector<size_t>& items = items_of_masks_[mask];
      if (items.empty()) refuse_lone_mask(found_.masks[mask]);
      for (size_t i = 0; items.size() > 1 && i < items.size(); ++i) {
        refuse(items[i],
               fmt::format("its mask {} also fits {}", found_.masks[mask].name(),
                           catalogue_.items[items[i == 0 ? 1 : 0]].name()),
               "give each image a mask of its own name");
      }
    }
  }

 private:
  void add_case(const FileGroup& group, Reader& reader) {
    const PairedFile& first = found_.images[group.files[0]];
    const std::vector<size_t>& masks = matches_[group.files[0]].masks;
    const size_t item = catalogue_.items.size();
    catalogue_.items.push_back(
        {.reader = &reader,
         .position = static_cast<int64_t>(first.index),
         .file = case_name(group),
         .split = catalogue_.splits.add(first.split.empty() ? "train" : first.split)});
    CaseSource& source = pairs_.cases.emplace_back();
    for (const size_t image : group.files) source.images.push_back(found_.images[image]);
    for (const size_t mask : masks) items_of_masks_[mask].push_back(item);
    if (!masks.empty()) source.mask = found_.masks[masks[0]];
    if (!group.problem.empty()) refuse(item, group.problem, "give it one file for each channel");
    if (masks.size() > 1) {
      refuse(item,
             fmt::format("it has several masks, such as {} and {}", found_.masks[masks[0]].name(),
                         found_.masks[masks[1]].name()),
             "merge them into one, choose their folder with --masks");
    }
  }

  void refuse(size_t item, const std::string& cause, const char* fix) {
    if (catalogue_.items[item].is_left_out) return;
    catalogue_.refuse_or_skip(catalogue_.items[item], options_.skip_bad, cause, fix);
  }

  void refuse_lone_mask(const PairedFile& mask) {
    if (!options_.skip_bad) {
      throw InputError(
          "the mask {} has no image; add the image or correct its name, or leave such masks out "
          "with --skip-bad",
          mask.name());
    }
    catalogue_.skipped.push_back(fmt::format("{}: this mask has no image", mask.name()));
  }

  ImagesAndMasks found_;
  std::vector<MaskMatch> matches_;
  const ConvertOptions& options_;
  Catalogue& catalogue_;
  Pairs& pairs_;
  std::vector<std::vector<size_t>> items_of_masks_;
};

bool heads_groups_or_splits(std::string_view table, char delimiter) {
  const auto is_such = [](const std::string& heading) {
    const std::string words = join(words_in(heading), " ");
    return group_hint_in(words) != GroupHint::none || is_among(words, {"split", "set", "subset"});
  };
  try {
    const std::vector<Record> headings = read_records(table, delimiter, 1);
    return !headings.empty() && std::ranges::any_of(headings[0].cells, is_such);
  } catch (const InputError&) {
    return false;  // Its quotes belong with another delimiter.
  }
}

/// Challenges ship tables of ages, outcomes and encoded masks. Only one that has a column of groups
/// or of splits concerns the conversion.
bool is_unrelated_table(const SideFile& file, const ConvertOptions& options) {
  if (!is_table_name(file.path()) || !options.labels.empty() || !options.columns.group.empty()) {
    return false;
  }
  try {
    const std::string table = read_side_text(file, options.encoding);
    return std::ranges::none_of(std::string_view(",;\t|"), [&](char delimiter) {
      return heads_groups_or_splits(table, delimiter);
    });
  } catch (const InputError&) {
    return true;
  }
}

void apply_case_tables(ConvertOptions options, Catalogue& catalogue) {
  std::vector<SideFile>& files = catalogue.side_files;
  const auto is_related = [&](const SideFile& file) { return !is_unrelated_table(file, options); };
  const auto unrelated = std::stable_partition(files.begin(), files.end(), is_related);
  const std::vector<SideFile> set_aside(unrelated, files.end());
  files.erase(unrelated, files.end());
  options.columns.guesses_labels = false;
  apply_label_tables(options, catalogue);
  append(files, set_aside);
}

bool is_person_word(const std::string& word) {
  return is_person_name(word) || is_among(word, {"case", "sub"});
}

/// The person whom a file's path names, or else nothing. That is a folder such as "patient_7", or
/// one whose number the file's name repeats, as in "P07/P07_slice_12.png". Without one, it is the
/// start of a name such as "patient07_slice12.png".
std::string person_in(const std::string& path) {
  const std::string stem = lowercase(stem_of(path));
  for (const std::string& folder : split(Path(path).parent_path().native(), '/')) {
    if (!has_digit(folder)) continue;
    const bool is_repeated = !is_digits(folder) && stem.starts_with(lowercase(folder));
    if (is_person_word(words_in(folder).at(0)) || is_repeated) return folder;
  }
  std::string letters;
  for (const std::string& word : words_in(stem)) {
    if (is_digits(word)) return is_person_word(letters) ? letters + word : "";
    letters += word;
  }
  return "";
}

/// One person's slices or visits must not lie on both sides of a split. There are no groups if
/// nobody has two cases in one split, or if all masks are one person's, who could not be split.
void group_by_person(Catalogue& catalogue) {
  const auto people =
      transformed(catalogue.items, [](const Item& item) { return person_in(item.file); });
  std::set<std::pair<int32_t, std::string>> seen;
  std::set<std::string> with_masks;
  std::string example;
  for (size_t item = 0; item < people.size(); ++item) {
    if (catalogue.pairs->cases[item].mask) with_masks.insert(people[item]);
    const bool is_new = seen.emplace(catalogue.items[item].split, people[item]).second;
    if (!is_new && example.empty()) example = people[item];
  }
  if (example.empty() || with_masks.size() == 1) return;
  for (size_t item = 0; item < people.size(); ++item) {
    if (!people[item].empty()) catalogue.items[item].group = catalogue.groups.add(people[item]);
  }
  log_info(
      "the cases of each person that a folder or a name shows, such as {}, are a group, which "
      "stays "
      "in one split; --group-column none turns that off",
      example);
}

std::vector<std::string> mask_paths(const Pairs& pairs) {
  std::vector<std::string> paths;
  for (const CaseSource& source : pairs.cases) {
    if (source.mask) paths.push_back(source.mask->path);
  }
  return paths;
}

void require_masks(const ConvertOptions& options, Catalogue& catalogue) {
  const std::vector<CaseSource>& cases = catalogue.pairs->cases;
  std::set<int32_t> with_masks;
  for (size_t item = 0; item < cases.size(); ++item) {
    if (cases[item].mask) with_masks.insert(catalogue.items[item].split);
  }
  // A few files that are named like masks must not make --skip-bad drop most of the images.
  const std::vector<std::string> masks = mask_paths(*catalogue.pairs);
  const auto wants_mask = [&](const Item& item) { return with_masks.contains(item.split); };
  if (options.masks.empty() && options.skip_bad &&
      std::ranges::count_if(catalogue.items, wants_mask) > 2 * std::ssize(masks)) {
    refuse_masks_or_classes("more images without a mask than with one", masks, options);
  }
  std::set<std::string> without_masks;
  for (size_t index = 0; index < cases.size(); ++index) {
    Item& item = catalogue.items[index];
    if (item.is_left_out || cases[index].mask) continue;
    if (wants_mask(item)) {
      catalogue.refuse_or_skip(item, options.skip_bad, "it has no mask",
                               "add one of its name, convert the images alone with --skip-masks");
    } else {
      without_masks.insert(catalogue.splits[item.split]);
    }
  }
  for (const std::string& name : without_masks)
    log_info("the split {} has no masks, so it can be predicted but not scored", name);
}

}  // namespace

void add_pairs(std::vector<ImageListing> sources, const ConvertOptions& options,
               Catalogue& catalogue) {
  if (sources.empty() || !catalogue.items.empty()) {
    throw InputError(
        "masks are paired with image files, but a source holds arrays or a table. Convert it on "
        "its "
        "own; an array of images takes its masks from an array `masks` in the same file");
  }
  catalogue.kinds.insert("image files");
  catalogue.pairs = std::make_shared<Pairs>();
  CaseLister lister(files_of(sources, options, catalogue), options, catalogue);
  for (const ImageListing& listing : sources) lister.add_cases_in(*listing.files);
  lister.check_masks();
  catalogue.pairs->declared = find_dataset_json(sources[0].source.source, options, catalogue);
  if (catalogue.pairs->suffixes.size() > 1) {
    log_info("each case has a channel from each of the files that end in {}",
             join(catalogue.pairs->suffixes));
  }
}

void finish_pairs(const ConvertOptions& options, Catalogue& catalogue) {
  apply_name_labels(options, catalogue);
  apply_case_tables(options, catalogue);
  const bool has_labels = std::ranges::any_of(catalogue.items, [](const Item& item) {
    return item.label != no_name || item.targets != no_name;
  });
  if (options.masks.empty() && (has_labels || !options.captions.empty())) {
    refuse_masks_or_classes(has_labels ? "labels" : "captions", mask_paths(*catalogue.pairs),
                            options);
  }
  if (has_labels)
    log_warning("the labels only balance the splits, and are not stored beside masks");
  if (catalogue.groups.size() == 0 && options.columns.group.empty()) group_by_person(catalogue);
  require_plain_groups(catalogue);
  require_masks(options, catalogue);
}

}  // namespace convoy
