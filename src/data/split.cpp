#include "split.h"

#include <algorithm>

#include "convoy/base/error.h"

namespace convoy {
namespace {

constexpr int64_t max_evident_channels = 4;

std::string choose_split(const h5::File& file, const std::string& asked) {
  const std::vector<std::string> names = split_names(file);
  if (asked.empty() && names.size() == 1) return names.front();
  std::string wanted = asked.empty() ? "train" : asked;
  if (std::ranges::find(names, wanted) != names.end()) return wanted;
  throw InputError(cat(file.place().file, " has no split '", wanted,
                       "'; write FILE:SPLIT with one of its splits: ", join(names)));
}

/// Whether a 4-D or 5-D array has its channels on the second axis.
bool is_channels_first(const h5::Array& images, const std::string& layout) {
  if (!layout.empty()) return layout == "nchw";
  const Tree recorded = images.attribute("layout");
  if (recorded.is(Tree::Kind::text) && (recorded.text() == "nhwc" || recorded.text() == "nchw")) {
    return recorded.text() == "nchw";
  }
  const int64_t second = images.shape()[1];
  const int64_t last = images.shape().back();
  if (second != last && std::min(second, last) <= max_evident_channels) return second < last;
  images.place().fail(cat("its shape ", format_shape(images.shape()),
                          " does not tell which axis holds the channels; give layout = \"nhwc\" or "
                          "\"nchw\" in the job, or as an attribute of the array"));
}

void check_images(const h5::Array& images) {
  const Shape& shape = images.shape();
  if (!images.holds_numbers()) images.place().fail("images must be an array of numbers");
  if (shape.size() < 3 || shape.size() > 5) {
    images.place().fail(cat("its shape is ", format_shape(shape),
                            ", but images are N,H,W or N,H,W,C or N,D,H,W,C"));
  }
  if (element_count(shape) == 0) {
    images.place().fail(cat("it is empty (its shape is ", format_shape(shape), ")"));
  }
}

void check_labels(const h5::Array& labels, int64_t rows) {
  const Shape& shape = labels.shape();
  if (!labels.holds_numbers()) {
    labels.place().fail("labels must be integers; their names belong in /classes");
  }
  if (shape.size() != 1 && (shape.size() != 2 || shape[1] != 1)) {
    labels.place().fail(cat("its shape is ", format_shape(shape),
                            ", but labels are one class number per image (N or N,1)"));
  }
  if (shape[0] != rows) {
    labels.place().fail(cat("it has ", count_of(shape[0], "label"), " for ",
                            count_of(rows, "image"), "; each image needs one"));
  }
}

DType pixel_type_of(const h5::Array& images) {
  if (images.holds(DType::u8)) return DType::u8;
  return images.holds(DType::u16) ? DType::u16 : DType::f32;
}

/// The labels that are named, else those of the split, else those beside the images.
std::optional<h5::Array> open_labels(const h5::File& file, const DatasetLocation& location,
                                     const std::string& images_path) {
  if (!location.labels.empty()) return file.array(location.labels);
  const Path group =
      location.split.empty() ? Path(images_path).parent_path() : Path(location.split);
  const std::string path = group / "labels";
  if (file.kind_of(path) == h5::Kind::missing) return std::nullopt;
  return file.array(path);
}

}  // namespace

h5::File open_dataset_file(const Path& path) {
  h5::File file = h5::File::open(path);
  const Tree version = file.attribute("format_version");
  if (version.is(Tree::Kind::null)) return file;
  if (!version.is(Tree::Kind::integer) && !version.is(Tree::Kind::real)) {
    file.place().fail(cat("its format_version must be a number, but is ", version.describe()));
  }
  if (version.real() > dataset_format_version) {
    file.place().fail(cat("its format_version is ", to_json(version),
                          ", and this convoy reads up to ", dataset_format_version,
                          "; use a newer convoy, or convert the data again"));
  }
  return file;
}

std::vector<std::string> split_names(const h5::File& file) {
  const std::vector<std::string> children = file.children();
  std::vector<std::string> names;
  for (const std::string& name : children) {
    if (file.kind_of(name + "/images") == h5::Kind::array) names.push_back(name);
  }
  if (!names.empty()) return names;
  throw InputError(
      cat(file.place().file, " has no split (a group with an array `images`, such as ",
          "/train/images); its root holds ", children.empty() ? "nothing" : join(children),
          ". A job names other arrays with { file = ..., inputs = ..., labels = ... }"));
}

std::vector<std::string> class_names(const h5::File& file) {
  if (file.kind_of("classes") != h5::Kind::array) return {};
  const h5::Array classes = file.array("classes");
  const Tree list = classes.read_list();
  if (!list.is(Tree::Kind::list)) classes.place().fail("class names must be strings or numbers");
  std::vector<std::string> names;
  for (const Tree& name : list.items()) {
    names.push_back(name.is(Tree::Kind::text) ? name.text() : to_json(name));
  }
  return names;
}

Split open_split(const h5::File& file, const DatasetLocation& location) {
  if (!location.layout.empty() && location.layout != "nhwc" && location.layout != "nchw") {
    throw InputError(cat("unknown layout '", location.layout, "' for ", location.file, "; ",
                         suggest(location.layout, {"nhwc", "nchw"})));
  }
  const bool foreign = !location.inputs.empty();
  const std::string name = foreign ? location.inputs : choose_split(file, location.split);
  const std::string images_path = foreign ? name : name + "/images";
  Split split{.images = file.array(images_path),
              .labels = open_labels(file, location, images_path)};
  check_images(split.images);
  const Shape& stored = split.images.shape();
  if (split.labels) check_labels(*split.labels, stored[0]);

  Shape image_shape(stored.begin() + 1, stored.end());
  if (stored.size() == 3) {
    image_shape.push_back(1);
  } else if (is_channels_first(split.images, location.layout)) {
    split.channels_first = true;
    std::rotate(image_shape.begin(), image_shape.begin() + 1, image_shape.end());
  }
  split.info = {.name = cat(location.file.filename(), ':', name),
                .rows = stored[0],
                .image_shape = image_shape,
                .pixel_type = pixel_type_of(split.images),
                .has_labels = split.labels.has_value(),
                .classes = class_names(file)};
  split.info.reading_bytes = split.images.reading_bytes() +
                             (split.labels ? split.labels->reading_bytes() : 0) +
                             (split.channels_first ? split.info.image_bytes() : 0);
  split.info.decoding_bytes = split.images.decoding_bytes();
  return split;
}

}  // namespace convoy
