// Captions in COCO's JSON format.
#include "labelling.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "file_index.h"
#include "label_text.h"
#include "side_text.h"

namespace convoy {
namespace {

struct CaptionedImage {
  std::string file;
  std::vector<std::string> captions;
};

/// An id is a number in COCO itself and text in some of its kin, and 7, 7.0 and "7" are the same.
std::string id_text(const Tree& id) {
  if (id.is(Tree::Kind::text)) return id.text();
  return without_zero_fraction(to_json(id), false);
}

bool has_text(const Tree& value) {
  return value.is(Tree::Kind::text) && !trim(value.text()).empty();
}

/// Collects the entries of a captions file.
class CaptionsFile {
 public:
  CaptionsFile(std::string name, std::string_view json) : name_(std::move(name)) {
    visit_json_lists(json, name_, [&](const std::string& list, const Tree& entry) {
      if (list == "images") add_image(entry);
      if (list == "annotations") add_annotation(entry);
    });
    if (annotations_ > std::ssize(problems)) return;
    throw InputError(
        "{} has no \"annotations\" with an \"image_id\" and a \"caption\"; of COCO's files, give "
        "one such as captions_train2014.json",
        name_);
  }

  std::map<std::string, CaptionedImage> images;  ///< By id.
  std::vector<std::string> problems;             ///< One for each annotation that is of no use.

 private:
  void add_image(const Tree& entry) {
    ++listed_images_;
    if (entry.get("id").is(Tree::Kind::null) || !has_text(entry.get("file_name"))) {
      throw InputError("{}: entry {} of \"images\" needs an \"id\" and a \"file_name\"", name_,
                       listed_images_);
    }
    const std::string id = id_text(entry.at("id"));
    const std::string_view file = trim(entry.at("file_name").text());
    std::string& known = images[id].file;
    if (!known.empty() && known != file) {
      throw InputError("{}: {} and {} both have the id {}; give each its own", name_, known, file,
                       id);
    }
    known = file;
  }

  void add_annotation(const Tree& entry) {
    ++annotations_;
    const Tree& caption = entry.get("caption");
    if (entry.get("image_id").is(Tree::Kind::null)) return add_problem(entry, "\"image_id\"");
    const std::string id = id_text(entry.at("image_id"));
    if (!has_text(caption)) {
      return add_problem(entry, fmt::format("text as its \"caption\" for the image {}", id));
    }
    std::vector<std::string>& captions = images[id].captions;
    captions.emplace_back(trim(caption.text()));
    if (std::ssize(captions) <= input_limit::captions_per_image) return;
    throw InputError("{}: the image {} is over the limit of {} captions; check their image_id",
                     name_, id, input_limit::captions_per_image);
  }

  void add_problem(const Tree& entry, const std::string& lack) {
    const std::string annotation =
        entry.has("id") ? fmt::format("the annotation with the id {}", id_text(entry.at("id")))
                        : fmt::format("entry {} of \"annotations\"", annotations_);
    problems.push_back(fmt::format("{}: {} has no {}", name_, annotation, lack));
  }

  std::string name_;
  int64_t listed_images_ = 0;
  int64_t annotations_ = 0;
};

void apply_captions_file(const std::string& name, const ConvertOptions& options,
                         Catalogue& catalogue) {
  CaptionsFile file(name, use_side_text(name, options.encoding, catalogue));
  if (!file.problems.empty() && !options.skip_bad) {
    throw InputError("{}; correct it, or leave such annotations out with --skip-bad",
                     file.problems.front());
  }
  std::ranges::move(file.problems, std::back_inserter(catalogue.skipped));
  const FileIndex index = FileIndex(catalogue).for_listing(name);
  std::vector<std::string> absent;
  const size_t before = catalogue.captions.size();
  for (auto& [id, image] : file.images) {
    const std::vector<size_t> items = index.find(image.file);
    if (items.empty()) absent.push_back(image.file.empty() ? fmt::format("id {}", id) : image.file);
    if (items.empty() || image.captions.empty()) continue;
    Item& item = catalogue.items[items[0]];
    if (items.size() > 1) {
      throw InputError("{}: '{}' could be {} or {}; remove one of them", name, image.file,
                       item.name(), catalogue.items[items[1]].name());
    }
    if (item.captions != no_name) {
      throw InputError("{} has captions for {}, which already has some; list each image once", name,
                       item.name());
    }
    item.captions = static_cast<int32_t>(catalogue.captions.size());
    catalogue.captions.push_back(std::move(image.captions));
  }
  if (catalogue.captions.size() == before) {
    throw InputError(
        "{} names none of the source's images, only others such as {}; give the captions that "
        "belong to this source",
        name, join_first(absent));
  }
  report_left_out(fmt::format("the captions in {} of images that are absent", name), absent);
}

}  // namespace

void apply_captions(const ConvertOptions& options, Catalogue& catalogue) {
  if (options.captions.empty()) return;
  for (const Path& file : options.captions) apply_captions_file(file, options, catalogue);
  std::vector<std::string> without;
  for (const Item& item : catalogue.items) {
    if (!item.is_left_out && item.captions == no_name) without.push_back(item.name());
  }
  if (without.empty()) return;
  log_warning("kept images that have no captions ({}): {}", without.size(), join_first(without));
}

}  // namespace convoy
