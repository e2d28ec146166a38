// Class folders of image files, with or without split folders above them.
#include <algorithm>
#include <set>

#include "codec.h"
#include "convoy/base/error.h"
#include "folder_layout.h"
#include "source.h"

namespace convoy {
namespace {

/// Enough for most headers. One with a large thumbnail or colour profile needs a second read.
constexpr int64_t usual_header_bytes = 32 << 10;

std::vector<std::string> class_names(const std::vector<SplitFolder>& splits) {
  std::set<std::string> names;
  for (const SplitFolder& split : splits) {
    if (!split.labelled) continue;
    for (const FolderTree& folder : split.folder->folders) names.insert(as_utf8(folder.name));
  }
  return {names.begin(), names.end()};
}

class FolderSource final : public Source {
 public:
  explicit FolderSource(Path folder) : folder_(std::move(folder)) {
    const FolderTree tree = scan_for_images(folder_);
    const std::vector<SplitFolder> splits = find_splits(tree, folder_);
    catalogue_ = {.kind = "image folders", .classes = class_names(splits)};
    for (const SplitFolder& split : splits) add_split(split);
  }

  const Catalogue& catalogue() const override { return catalogue_; }

  ImageFormat probe(size_t split, int64_t row) const override {
    const Path file = folder_ / files_[split][row];
    const std::string start = read_start(file, usual_header_bytes);
    const Codec& codec = codec_for(start);
    try {
      return codec.probe(start);
    } catch (const InputError&) {
      if (std::ssize(start) < usual_header_bytes) throw;
    }
    return codec.probe(read_file(file));
  }

  Image decode(size_t split, int64_t row, int64_t size) const override {
    const std::string content = read_file(folder_ / files_[split][row]);
    return codec_for(content).decode(content, size);
  }

 private:
  void add_split(const SplitFolder& found) {
    SourceSplit split{.name = found.name};
    std::vector<std::string> files;
    if (found.labelled) {
      for (const FolderTree& folder : found.folder->folders) {
        for (std::string& file : folder.all_images()) files.push_back(std::move(file));
        split.labels.resize(files.size(), label_of(folder));
      }
    } else {
      files = found.folder->all_images();
    }
    split.rows = std::ssize(files);
    for (const std::string& file : files) split.names.push_back(as_utf8(file));
    catalogue_.splits.push_back(std::move(split));
    files_.push_back(std::move(files));
  }

  int32_t label_of(const FolderTree& folder) const {
    const std::vector<std::string>& classes = catalogue_.classes;
    return static_cast<int32_t>(std::ranges::lower_bound(classes, as_utf8(folder.name)) -
                                classes.begin());
  }

  Path folder_;
  Catalogue catalogue_;
  std::vector<std::vector<std::string>>
      files_;  // By split and row, as the file system spells them.
};

}  // namespace

std::unique_ptr<Source> open_folder_source(const Path& folder) {
  return std::make_unique<FolderSource>(folder);
}

}  // namespace convoy
