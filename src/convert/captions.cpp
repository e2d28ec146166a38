#include "captions.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "file_index.h"

namespace convoy {
namespace {

struct CaptionedImage {
  std::string file;
  std::vector<std::string> captions;
};

/// By id, which is a number in COCO itself and text in some of its kin.
std::map<std::string, CaptionedImage> read_captions(std::string_view json,
                                                    const std::string& name) {
  std::map<std::string, CaptionedImage> images;
  bool has_captions = false;
  visit_json_lists(json, name, [&](const std::string& list, const Tree& entry) {
    if (list == "images") images[to_json(entry.at("id"))].file = entry.at("file_name").text();
    if (list != "annotations" || !entry.has("caption")) return;
    has_captions = true;
    const std::string id = to_json(entry.at("image_id"));
    std::vector<std::string>& captions = images[id].captions;
    captions.emplace_back(trim(entry.at("caption").text()));
    if (std::ssize(captions) <= input_limit::captions_per_image) return;
    throw InputError(cat(name, ": the image ", id, " is over the limit of ",
                         input_limit::captions_per_image, " captions; check their image_id"));
  });
  if (has_captions) return images;
  throw InputError(cat(name,
                       " has no \"annotations\" with a \"caption\"; of COCO's files, give one",
                       " such as captions_train2014.json"));
}

void apply_captions_file(const std::string& name, Catalogue& catalogue) {
  const FileIndex index(catalogue, name);
  std::vector<std::string> absent;
  const size_t before = catalogue.captions.size();
  for (auto& [id, image] : read_captions(catalogue.use_side_file(name), name)) {
    const std::vector<size_t> items = index.find(image.file);
    if (items.empty()) absent.push_back(image.file.empty() ? "id " + id : image.file);
    if (items.empty() || image.captions.empty()) continue;
    Item& item = catalogue.items[items[0]];
    if (items.size() > 1) {
      throw InputError(cat(name, ": '", image.file, "' could be ", item.name(), " or ",
                           catalogue.items[items[1]].name(), "; remove one of them"));
    }
    if (item.captions != no_name) {
      throw InputError(cat(name, " has captions for ", item.name(), ", which already has some;",
                           " list each image once"));
    }
    item.captions = static_cast<int32_t>(catalogue.captions.size());
    catalogue.captions.push_back(std::move(image.captions));
  }
  if (catalogue.captions.size() == before) {
    throw InputError(cat(name, " names none of the images, but ", some_of(absent),
                         "; give the captions that belong to this source"));
  }
  report_left_out(cat("the captions in ", name, " of images that are absent"), absent);
}

}  // namespace

void apply_captions(const std::vector<Path>& files, Catalogue& catalogue) {
  for (const Path& file : files) apply_captions_file(file, catalogue);
  std::vector<std::string> without;
  for (const Item& item : catalogue.items) {
    if (!files.empty() && !item.is_left_out && item.captions == no_name)
      without.push_back(item.name());
  }
  if (without.empty()) return;
  log_warning(cat("kept images that have no captions (", without.size(), "): ", some_of(without)));
}

}  // namespace convoy
