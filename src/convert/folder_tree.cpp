#include "folder_tree.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "codec.h"
#include "convoy/base/error.h"
#include "source.h"

namespace convoy {
namespace {

using Entry = std::filesystem::directory_entry;

constexpr int max_folder_depth = 32;

/// A file with an image's name counts even if it cannot be read, so that it is refused by name.
bool is_image(const Entry& entry) {
  std::error_code unreachable;
  const bool regular = entry.is_regular_file(unreachable);
  if (has_image_extension(entry.path())) return regular || unreachable;
  try {
    return regular && has_image_signature(read_start(entry.path(), signature_bytes));
  } catch (const InputError&) {
    return true;  // Nothing shows that it is no image.
  }
}

struct Scanner {
  FolderTree scan(const Path& folder, const std::string& prefix, int depth) {
    if (depth > max_folder_depth) {
      throw InputError(
          cat(folder, " is nested too deeply; remove any link that leads in a circle"));
    }
    FolderTree tree{.name = folder.filename()};
    for (const Entry& entry : list_folder(folder)) {
      std::string path = cat(prefix, entry.path().filename());
      std::error_code unreachable;
      if (!entry.is_directory(unreachable)) {
        (is_image(entry) ? tree.images : other_files).push_back(std::move(path));
        continue;
      }
      FolderTree child = scan(entry.path(), path + '/', depth + 1);
      if (child.images.empty() && child.folders.empty()) {
        other_folders.push_back(std::move(path));
      } else {
        tree.folders.push_back(std::move(child));
      }
    }
    return tree;
  }

  std::vector<std::string> other_files;
  std::vector<std::string> other_folders;
};

/// The length of the well-formed UTF-8 character that starts `text`, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return overlong || surrogate || code > 0x10ffff ? 0 : length;
}

}  // namespace

std::vector<Entry> list_folder(const Path& folder) {
  std::vector<Entry> entries;
  try {
    for (const Entry& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry);
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw InputError(cat("cannot list ", folder, ": ", error.code().message()));
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.path().native() < b.path().native(); });
  return entries;
}

std::vector<std::string> FolderTree::all_images() const {
  std::vector<std::string> all = images;
  for (const FolderTree& folder : folders) {
    for (std::string& image : folder.all_images()) all.push_back(std::move(image));
  }
  return all;
}

FolderTree scan_for_images(const Path& top) {
  Scanner scanner;
  FolderTree tree = scanner.scan(top, "", 0);
  report_left_out("files that are not images", scanner.other_files);
  report_left_out("folders without images", scanner.other_folders);
  return tree;
}

std::string read_start(const Path& file, int64_t count) {
  const auto close = [](FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<FILE, decltype(close)> stream(std::fopen(file.c_str(), "rbe"), close);
  if (!stream) throw InputError(std::generic_category().message(errno));
  std::string start(count, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), stream.get()));
  if (std::ferror(stream.get()) != 0) throw InputError(std::generic_category().message(errno));
  return start;
}

std::string as_utf8(std::string_view name) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  while (!name.empty()) {
    const size_t length = character_length(name);
    const auto byte = static_cast<uint8_t>(name[0]);
    text += name.substr(0, length);
    if (length == 0) text += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    name.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

}  // namespace convoy
