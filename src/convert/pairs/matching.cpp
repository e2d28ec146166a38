#include "matching.h"

#include <map>
#include <set>

#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"
#include "modalities.h"
#include "sources/mask_name.h"

namespace convoy {
namespace {

/// nnU-Net's abbreviations, as in "imagesTr" and "labelsTs". Some challenges add "imagesVa".
const std::map<std::string, std::string> split_abbreviations{
    {"tr", "train"}, {"ts", "test"}, {"va", "val"}};

/// Empty for a folder that names none.
std::string split_of_folder(const std::string& folder) {
  const std::vector<std::string> words = words_in(folder);
  if (words.size() == 2 && is_among(words[0], {"images", "labels"}) &&
      split_abbreviations.contains(words[1])) {
    return split_abbreviations.at(words[1]);
  }
  if (!is_split_name(folder)) return "";
  const SplitRole role = role_of_split(folder);
  if (role == SplitRole::training) return "train";
  if (role == SplitRole::test) return "test";
  return split_named_in(folder).starts_with("val") ? "val" : split_named_in(folder);
}

std::vector<std::string> folders_of(const std::string& path) {
  std::vector<std::string> folders = split(path, '/');
  folders.pop_back();
  return folders;
}

/// How many folders all paths start with.
size_t shared_depth(const std::vector<PairedFile>& files) {
  std::vector<std::string> shared = folders_of(files.at(0).path);
  for (const PairedFile& file : files) {
    shared.erase(std::ranges::mismatch(shared, folders_of(file.path)).in1, shared.end());
  }
  return shared.size();
}

/// The outermost folder that tells files apart has the say, so that a case "training_7" can lie in
/// "val". The shared folders come after those, from the innermost on.
std::string split_of_folders(std::vector<std::string> folders, size_t shared) {
  std::ranges::reverse(std::span(folders).first(shared));
  std::rotate(folders.begin(), folders.begin() + static_cast<int64_t>(shared), folders.end());
  for (const std::string& folder : folders) {
    if (std::string found = split_of_folder(folder); !found.empty()) return found;
  }
  return "";
}

std::string place_of(std::span<const std::string> folders) {
  std::string place;
  for (const std::string& folder : folders) {
    const bool is_split = !split_of_folder(folder).empty();
    for (const std::string& word : words_in(MaskName(folder).subject)) {
      if (!is_split || !(is_split_name(word) || split_abbreviations.contains(word)))
        place += word + ' ';
    }
  }
  return place;
}

/// Where an image's mask is looked for, from the nearest to the furthest.
struct MaskScope {
  bool is_same_place;
  bool is_same_split;  ///< If not, only one of the two has a split, and the other counts as in it.
};

class MaskMatcher {
 public:
  /// `stems` has one for each mask.
  MaskMatcher(const std::vector<PairedFile>& images, const std::vector<PairedFile>& masks,
              std::vector<std::string> stems)
      : images_(images),
        stems_(std::move(stems)),
        matches_(images.size()),
        is_taken_(masks.size()) {
    std::set<std::string> image_places;
    for (const PairedFile& image : images) image_places.insert(image.place);
    for (size_t mask = 0; mask < masks.size(); ++mask) {
      add(mask, masks[mask].split, masks[mask].place);
      // A mask whose folder mirrors one of the images' belongs to no image elsewhere.
      const std::string& place = masks[mask].place;
      if (place.empty() || !image_places.contains(place)) add(mask, masks[mask].split, anywhere);
    }
  }

  /// A better way of matching takes its masks first, so that "1_2" does not take the mask of "1".
  std::vector<MaskMatch> match() && {
    for (const MaskScope scope :
         {MaskScope{true, true}, {true, false}, {false, true}, {false, false}}) {
      for (const auto way :
           {&MaskMatcher::by_stem, &MaskMatcher::by_subject, &MaskMatcher::by_start}) {
        for (size_t image = 0; image < images_.size(); ++image) {
          if (!matches_[image].masks.empty()) continue;
          matches_[image] =
              (this->*way)(scope_of(images_[image], scope), stem_of(images_[image].path));
        }
        for (const MaskMatch& found : matches_) {
          for (const size_t mask : found.masks) is_taken_[mask] = true;
        }
      }
    }
    return std::move(matches_);
  }

 private:
  using Scope = std::pair<std::string, std::string>;  // A split and a place.
  using Index = std::map<std::pair<Scope, std::string>, std::vector<size_t>>;

  static constexpr const char* anywhere = "/";

  static Scope scope_of(const PairedFile& image, const MaskScope& scope) {
    const std::string other_split = image.split.empty() ? "train" : "";
    return {scope.is_same_split ? image.split : other_split,
            scope.is_same_place ? image.place : anywhere};
  }

  void add(size_t mask, const std::string& split, const std::string& place) {
    const Scope scope{split, place};
    const MaskName name(stems_[mask]);
    by_stem_[{scope, stems_[mask]}].push_back(mask);
    if (place != anywhere || !name.subject.empty())
      by_subject_[{scope, name.subject}].push_back(mask);
    if (!name.subject_before_mask.empty() && name.subject_before_mask != name.subject) {
      by_subject_[{scope, name.subject_before_mask}].push_back(mask);
    }
  }

  std::vector<size_t> free_masks(const Index& index, const Scope& scope, std::string key) const {
    const auto found = index.find({scope, std::move(key)});
    if (found == index.end()) return {};
    return filtered(found->second, [&](size_t mask) { return !is_taken_[mask]; });
  }

  MaskMatch by_stem(const Scope& scope, std::string_view stem) const {
    return {free_masks(by_stem_, scope, std::string(stem))};
  }

  MaskMatch by_subject(const Scope& scope, std::string_view stem) const {
    std::vector<size_t> masks = free_masks(by_subject_, scope, MaskName(stem).subject);
    narrow_down(masks, [&](size_t mask) { return stems_[mask].starts_with(stem); });
    return {masks};
  }

  /// "case_1_flair" has the mask of "case_1", and "flair" that of its folder.
  MaskMatch by_start(const Scope& scope, std::string_view stem) const {
    for (size_t end = stem.size(); end > 0;) {
      const size_t separator = stem.find_last_of(suffix_separators, end - 1);
      const bool is_whole = separator == std::string::npos;
      end = is_whole ? 0 : separator;
      MaskMatch found = by_stem(scope, stem.substr(0, end));
      if (found.masks.empty()) found = by_subject(scope, stem.substr(0, end));
      if (!found.masks.empty())
        return {found.masks, lowercase(stem.substr(is_whole ? 0 : end + 1))};
    }
    return {};
  }

  const std::vector<PairedFile>& images_;
  std::vector<std::string> stems_;
  std::vector<MaskMatch> matches_;
  std::vector<bool> is_taken_;
  Index by_stem_;
  Index by_subject_;
};

/// Cuts off the last part of the stems, if it is the same in all, as in "21_manual1".
bool cut_shared_suffix(std::vector<std::string>& stems) {
  const size_t separator = stems.at(0).find_last_of(suffix_separators);
  if (separator == std::string::npos) return false;
  const std::string suffix = stems[0].substr(separator);
  const auto has_suffix = [&](const std::string& stem) { return stem.ends_with(suffix); };
  if (is_digits(suffix.substr(1)) || !std::ranges::all_of(stems, has_suffix)) return false;
  for (std::string& stem : stems) stem.resize(stem.size() - suffix.size());
  return true;
}

bool are_numbered_channels(const std::vector<std::string>& suffixes) {
  return std::ranges::all_of(suffixes, is_channel_number) &&
         leading_integer(suffixes.back()) + 1 == std::ssize(suffixes);
}

}  // namespace

std::vector<PairedFile> paired_files(FileSet& files, const std::vector<std::string>& paths,
                                     const std::string& split) {
  std::vector<PairedFile> found;
  for (size_t index = 0; index < paths.size(); ++index) {
    if (!paths[index].empty()) found.push_back({&files, index, paths[index], split});
  }
  if (found.empty()) return found;
  const size_t shared = shared_depth(found);
  for (PairedFile& file : found) {
    const std::vector<std::string> folders = folders_of(file.path);
    if (split.empty()) file.split = split_of_folders(folders, shared);
    file.place = place_of(std::span(folders).subspan(shared));
  }
  return found;
}

std::vector<MaskMatch> match_masks(const std::vector<PairedFile>& images,
                                   const std::vector<PairedFile>& masks) {
  auto stems =
      transformed(masks, [](const PairedFile& mask) { return std::string(stem_of(mask.path)); });
  const auto is_unmatched = [](const MaskMatch& match) { return match.masks.empty(); };
  do {
    std::vector<MaskMatch> matches = MaskMatcher(images, masks, stems).match();
    if (!std::ranges::all_of(matches, is_unmatched)) return matches;
  } while (cut_shared_suffix(stems));
  if (images.size() == 1 && masks.size() == 1) return {MaskMatch{.masks = {0}}};
  return std::vector<MaskMatch>(images.size());
}

std::vector<std::string> channel_suffixes(const std::vector<MaskMatch>& matches) {
  std::map<size_t, std::set<std::string>> by_mask;
  for (const MaskMatch& match : matches) {
    if (!match.masks.empty()) by_mask[match.masks[0]].insert(match.suffix);
  }
  std::map<std::vector<std::string>, int64_t> counts;
  for (const auto& [mask, suffixes] : by_mask) ++counts[{suffixes.begin(), suffixes.end()}];
  if (counts.empty()) return {};

  // Numbers tell for sure which channels there are. Of words, the commonest set does.
  const auto rank = [](const auto& entry) {
    const auto& [suffixes, count] = entry;
    return std::tuple(are_numbered_channels(suffixes) ? suffixes.size() : 0, count,
                      suffixes.size());
  };
  const std::vector<std::string>& best = std::ranges::max_element(counts, {}, rank)->first;
  const bool are_words = best.size() > 1 && best.size() <= most_scans_of_a_case &&
                         std::ranges::none_of(best, is_digits);
  return are_words || are_numbered_channels(best) ? best : std::vector<std::string>();
}

}  // namespace convoy
