// A file for each image or volume, in a folder or an archive.
#include <algorithm>
#include <utility>

#include "convoy/base/error.h"
#include "convoy/io/image/codec.h"
#include "folder_layout.h"
#include "labels/side_text.h"
#include "source.h"

namespace convoy {
namespace {

/// Positions are indices of the file set's entries.
class FileReader final : public Reader {
 public:
  explicit FileReader(FileSet& files) : files_(files) {}

  std::string fetch(int64_t index) override {
    if (!files_.is_archive()) return "";
    // Links follow their target, and opening that again would start the archive afresh.
    const int64_t position = files_.entries()[index].position;
    if (position != last_position_ || position < 0)
      last_content_ = read_image_file(*files_.open(index));
    last_position_ = position;
    return last_content_;
  }

  Image decode(int64_t index, std::string_view fetched, int64_t size) const override {
    if (files_.is_archive()) return decode_image(fetched, {size});
    return decode_image(read_image_file(*files_.open(index)), {size});
  }

  std::string name_of(int64_t index) const override { return files_.name_of(index); }

 private:
  FileSet& files_;
  int64_t last_position_ = -1;
  std::string last_content_;
};

void add_split_folder(const SplitFolder& split, const std::vector<std::string>& paths,
                      Catalogue& catalogue) {
  const auto add = [&, number = catalogue.splits.add(split.name)](const std::vector<size_t>& images,
                                                                  int32_t label) {
    for (const size_t index : images) {
      catalogue.items.push_back({.reader = catalogue.readers.back().get(),
                                 .position = static_cast<int64_t>(index),
                                 .file = paths[index],
                                 .split = number,
                                 .label = label});
    }
  };
  add(split.folder->images, no_name);
  for (const FolderTree& folder : split.folder->folders) {
    add(folder.all_images(), split.labelled ? catalogue.classes.add(folder.name) : no_name);
  }
}

[[noreturn]] void refuse_without_images(FileSet& files, const Path& source) {
  const std::vector<std::string> names = transformed(files.entries(), &FileEntry::path);
  if (names.empty()) throw InputError("{} holds no images, nor any other file", source);
  const auto table = std::ranges::find_if(names, is_table_name);
  if (table != names.end()) {
    const size_t index = table - names.begin();
    refuse_table_of_pixels(files.name_of(index), [&] { return files.open(index); });
  }
  throw InputError(
      "{} holds no images, only {}; if the data is in one of these, name that file, or each with "
      "--split NAME=FILE",
      source, join_first(names));
}

}  // namespace

ImageListing list_images(FileSet& files, const NamedSplit& source, const ConvertOptions& options,
                         Catalogue& catalogue) {
  ImageListing listing{&files, source, image_paths(files, source.source, options.encoding)};
  if (std::ranges::none_of(files.entries(), &FileEntry::is_image)) {
    refuse_without_images(files, source.source);
  }
  if (!options.keep_masks) listing.masks = find_masks(tree_of_images(listing.paths), listing.paths);
  if (options.skip_masks) leave_out_masks(std::exchange(listing.masks, {}), listing.paths);
  for (size_t index = 0; index < files.entries().size(); ++index) {
    if (!files.entries()[index].is_image) catalogue.side_files.push_back({&files, index});
  }
  return listing;
}

Reader& add_file_reader(FileSet& files, Catalogue& catalogue) {
  return *catalogue.readers.emplace_back(std::make_unique<FileReader>(files));
}

void add_image_files(const ImageListing& listing, Catalogue& catalogue) {
  const std::vector<std::string>& paths = listing.paths;
  const FolderTree top = tree_of_images(paths);
  const FolderLayout layout =
      find_layout(top, listing.files->is_archive(), !listing.source.name.empty());

  catalogue.kinds.insert("image files");
  add_file_reader(*listing.files, catalogue);
  const int64_t first = std::ssize(catalogue.items);
  for (const SplitFolder& split : layout.splits) add_split_folder(split, paths, catalogue);
  std::ranges::sort(std::span(catalogue.items).subspan(first), {}, &Item::position);

  report_left_out("images that are in no split or class folder",
                  transformed(layout.outside, [&](size_t index) { return paths[index]; }));
}

}  // namespace convoy
