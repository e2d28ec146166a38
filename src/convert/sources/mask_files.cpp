// Tells segmentation masks from images by their paths, so that convert takes no mask for a sample.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "catalogue.h"
#include "convoy/base/text.h"
#include "convoy/data/foreign/names.h"
#include "folder_layout.h"
#include "mask_name.h"
#include "pairs/modalities.h"

namespace convoy {
namespace {

class MaskFinder {
 public:
  explicit MaskFinder(const std::vector<std::string>& paths) : paths_(paths) {}

  std::vector<size_t> find(const FolderTree& top) && {
    search(top);
    return {masks_.begin(), masks_.end()};
  }

 private:
  using Subjects = std::set<std::string>;

  MaskName name_of(size_t file) const { return MaskName(stem_of(paths_[file])); }

  /// What a mask of one of the `files` could be named after. A scan's name may go on after the
  /// case's number, as in "case_01_flair".
  void add_subjects(const std::vector<size_t>& files, Subjects& subjects) const {
    for (const size_t file : files) {
      const MaskName name = name_of(file);
      if (name.is_mask) continue;
      subjects.insert(name.subject);
      subjects.insert(name.numbered_starts.begin(), name.numbered_starts.end());
    }
  }

  static bool has_image(const MaskName& name, const Subjects& subjects) {
    return subjects.contains(name.subject) ||
           (!name.subject_before_mask.empty() && subjects.contains(name.subject_before_mask));
  }

  bool most_have_images(const std::vector<size_t>& files, const Subjects& subjects) const {
    const auto is_paired = [&](size_t file) { return has_image(name_of(file), subjects); };
    return 2 * std::ranges::count_if(files, is_paired) > std::ssize(files);
  }

  /// "1_mask.png" beside "1.png", and "seg.nii" beside any scan.
  void search_files(const std::vector<size_t>& files) {
    if (std::ranges::none_of(files, [&](size_t file) { return name_of(file).is_mask; })) return;
    Subjects subjects;
    add_subjects(files, subjects);
    for (const size_t file : files) {
      const MaskName name = name_of(file);
      if (!name.is_mask || subjects.empty()) continue;
      // Among many photos, one that is called "masks.jpg" is just a photo.
      if (name.subject.empty() && files.size() > most_scans_of_a_case) continue;
      const bool is_for_all =
          name.subject.empty() && (name.is_evident_mask || contains(paths_[file], ".nii"));
      if (is_for_all || has_image(name, subjects)) masks_.insert(file);
    }
  }

  /// "masks" beside "images", and "label" beside "image" where their files have the same names.
  void search_folders(const FolderTree& parent) {
    std::vector<std::pair<MaskName, const FolderTree*>> candidates;
    std::multimap<std::string, const FolderTree*> others;  // By subject.
    bool has_image_folder = false;
    for (const FolderTree& folder : parent.folders) {
      const MaskName name(folder.name);
      if (name.is_mask) candidates.emplace_back(name, &folder);
      if (!name.is_mask) others.emplace(name.subject, &folder);
      has_image_folder = has_image_folder || (name.is_image && !name.is_mask);
    }
    if (candidates.empty()) return;
    Subjects loose;
    add_subjects(parent.images, loose);
    for (const auto& [name, folder] : candidates) {
      auto [first, last] = others.equal_range(name.subject);
      if (name.is_evident_mask && others.size() == 1) {
        first = others.begin();
        last = others.end();
      }
      Subjects subjects;
      for (; first != last; ++first) add_subjects(first->second->all_images(), subjects);
      const std::vector<size_t> files = folder->all_images();
      if ((name.is_evident_mask && has_image_folder) || most_have_images(files, subjects) ||
          (name.subject.empty() && most_have_images(files, loose))) {
        masks_.insert(files.begin(), files.end());
      }
    }
  }

  void search(const FolderTree& folder) {
    search_files(folder.images);
    search_folders(folder);
    for (const FolderTree& child : folder.folders) search(child);
  }

  const std::vector<std::string>& paths_;
  std::set<size_t> masks_;
};

}  // namespace

MaskName::MaskName(std::string_view name) {
  for (const std::string& word : words_in(name)) {
    const bool is_evident =
        is_among(word, {"masks", "labels", "seg", "segs", "segmentation", "segmentations", "gt",
                        "truth", "groundtruth", "annotation", "annotations", "trimaps"});
    if (is_evident || is_among(word, {"mask", "label", "lbl", "ann"})) {
      if (!is_mask) subject_before_mask = subject;
      is_mask = true;
      is_evident_mask = is_evident_mask || is_evident;
    } else if (is_among(word, {"image", "images", "img", "imgs", "jpegimages"})) {
      is_image = true;
    } else if (!is_among(word, {"ground", "imaging", "volume", "volumes", "scan", "scans", "raw",
                                "data", "input", "inputs", "photo", "photos", "frames"})) {
      subject += word + ' ';
      if (has_only(word, "") && word[0] <= '9') numbered_starts.push_back(subject);
    }
  }
}

std::vector<size_t> find_masks(const FolderTree& top, const std::vector<std::string>& paths) {
  return MaskFinder(paths).find(top);
}

void leave_out_masks(const std::vector<size_t>& masks, std::vector<std::string>& paths) {
  std::vector<std::string> names =
      transformed(masks, [&](size_t index) { return std::exchange(paths[index], ""); });
  std::erase(names, "");
  std::ranges::sort(names);
  report_left_out("masks", names);
}

}  // namespace convoy
