// A folder of MNIST-like IDX files: <set>-images-idx3-ubyte and <set>-labels-idx1-ubyte per split.
#include <algorithm>
#include <map>

#include "convoy/base/error.h"
#include "folder_tree.h"
#include "idx_file.h"
#include "source.h"

namespace convoy {
namespace {

struct IdxPair {
  Path images;
  Path labels;
};

/// By the <set> of their names.
using IdxSets = std::map<std::string, IdxPair>;

/// Notes `file` in `sets`. False if it has no IDX name, or is another spelling of a noted file.
bool add_file(IdxSets& sets, const Path& file) {
  std::string name = lowercase(file.filename().string());
  std::ranges::replace(name, '.', '-');
  if (name.ends_with("-gz")) name.resize(name.size() - 3);
  for (const auto& [ending, member] : {std::pair{"-images-idx3-ubyte", &IdxPair::images},
                                       std::pair{"-labels-idx1-ubyte", &IdxPair::labels}}) {
    if (!name.ends_with(ending) || name.rfind(ending) == 0) continue;
    Path& noted = sets[name.substr(0, name.rfind(ending))].*member;
    if (!noted.empty()) return false;
    noted = file;
    return true;
  }
  return false;
}

std::string split_name(const std::string& set) {
  const std::string last_word = split(set, '-').back();
  if (last_word == "t10k" || last_word == "test") return "test";
  return last_word == "train" ? "train" : as_utf8(set);
}

/// Padded with zeros, so that sorted order is label order.
std::vector<std::string> numbered_classes(int32_t highest) {
  std::vector<std::string> names;
  for (int32_t label = 0; label <= highest; ++label) {
    names.push_back(cat(std::string(cat(highest).size() - cat(label).size(), '0'), label));
  }
  return names;
}

ImageFormat format_of(const IdxFile& images) {
  return {.height = images.shape()[1], .width = images.shape()[2]};
}

SourceSplit read_split(const std::string& name, const IdxFile& images, IdxFile labels) {
  const int64_t rows = images.shape()[0];
  if (labels.shape()[0] != rows) {
    throw InputError(cat(images.path(), " has ", count_of(rows, "image"), ", but ", labels.path(),
                         " has ", count_of(labels.shape()[0], "label"), "; they must be one set"));
  }
  try {
    check_pixel_count(format_of(images));
  } catch (const InputError& error) {
    throw InputError(cat("cannot convert an image of ", images.path(), ": ", error.what()));
  }
  const std::vector<uint8_t> values = labels.read(rows);
  return {.name = name,
          .rows = rows,
          .labels = std::vector<int32_t>(values.begin(), values.end()),
          .format = format_of(images)};
}

class IdxSource final : public Source {
 public:
  explicit IdxSource(const IdxSets& sets) {
    int32_t highest = 0;
    for (const auto& [set, files] : sets) {
      check_pair(set, files);
      images_.emplace_back(files.images, 3);
      SourceSplit split = read_split(split_name(set), images_.back(), IdxFile(files.labels, 1));
      highest = std::max(highest, std::ranges::max(split.labels));
      catalogue_.splits.push_back(std::move(split));
    }
    catalogue_.classes = numbered_classes(highest);
  }

  const Catalogue& catalogue() const override { return catalogue_; }

  void fetch(size_t split, Range rows) override {
    pixels_ = images_[split].read(rows.size() * format_of(images_[split]).bytes());
    first_row_ = rows.begin;
  }

  ImageFormat probe(size_t split, int64_t /*row*/) const override {
    return format_of(images_[split]);
  }

  Image decode(size_t split, int64_t row, int64_t /*size*/) const override {
    Image image(probe(split, row));
    const int64_t bytes = image.format.bytes();
    std::copy_n(&pixels_[(row - first_row_) * bytes], bytes, image.bytes.data());
    return image;
  }

 private:
  void check_pair(const std::string& set, const IdxPair& files) const {
    if (files.images.empty() || files.labels.empty()) {
      const bool has_images = !files.images.empty();
      throw InputError(cat(has_images ? files.images : files.labels, " needs ", set,
                           has_images ? "-labels-idx1-ubyte" : "-images-idx3-ubyte", " beside it"));
    }
    for (size_t i = 0; i < images_.size(); ++i) {
      if (catalogue_.splits[i].name != split_name(set)) continue;
      throw InputError(cat(images_[i].path(), " and ", files.images, " would both be the split ",
                           split_name(set), "; keep each dataset in a folder of its own"));
    }
  }

  Catalogue catalogue_{.kind = "IDX files"};
  std::vector<IdxFile> images_;  // By split.
  std::vector<uint8_t> pixels_;  // Of the rows fetched last.
  int64_t first_row_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_idx_source(const Path& folder) {
  IdxSets sets;
  std::vector<std::string> others;
  for (const std::filesystem::directory_entry& entry : list_folder(folder)) {
    std::error_code unreachable;
    if (entry.is_regular_file(unreachable) && add_file(sets, entry.path())) continue;
    others.push_back(entry.path().filename());
  }
  if (sets.empty()) return nullptr;
  report_left_out("second copies of IDX files, and other entries", others);
  return std::make_unique<IdxSource>(sets);
}

}  // namespace convoy
