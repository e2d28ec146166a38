#include "convoy/io/image/file_set.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/plugin.h"
#include "plugins.h"

namespace convoy {
namespace {

using FileType = std::filesystem::file_type;

/// std::filesystem would take longer over a small image's name than libjpeg over its pixels.
/// Returns each name with its type, sorted.
std::map<std::string, unsigned char> list_folder(const Path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(folder.c_str()), closedir);
  std::map<std::string, unsigned char> entries;
  while (open) {
    errno = 0;
    const dirent* entry = readdir(open.get());
    if (entry == nullptr) break;
    if (!is_hidden_name(entry->d_name)) entries.emplace(entry->d_name, entry->d_type);
  }
  if (errno != 0) fail_to_read(fmt::format("the folder {}", folder), std::strerror(errno));
  return entries;
}

class DiskFiles final : public FileSet {
 public:
  explicit DiskFiles(const Path& folder) : top_((folder / "").string()) { scan("", 0); }

  explicit DiskFiles(const std::vector<Path>& files) : listed_(files) {
    for (const Path& file : files) add(file.filename(), FileType::regular);
  }

  bool is_archive() const override { return false; }
  std::unique_ptr<Stream> open(size_t index) override { return open_stream(name_of(index)); }

  std::string name_of(size_t index) const override {
    return listed_.empty() ? top_ + entries_[index].path : listed_[index].string();
  }

 private:
  void scan(const std::string& prefix, int depth) {
    if (depth > input_limit::folder_depth) {
      throw InputError("{}{} is nested too deeply; remove any link that leads in a circle", top_,
                       prefix);
    }
    for (const auto& [name, listed_type] : list_folder(top_ + prefix)) {
      std::string path = prefix + name;
      std::error_code unreachable;
      const FileType type = listed_type == DT_REG
                                ? FileType::regular
                                : std::filesystem::status(top_ + path, unreachable).type();
      if (type == FileType::directory) {
        if (listed_type != DT_DIR) count_visit(top_ + path);
        scan(path + '/', depth + 1);
      } else if (type == FileType::regular || unreachable) {  // Opening a pipe would block.
        add(std::move(path), type);
      }
    }
  }

  /// Two links to the next folder in each would double the work at every level.
  void count_visit(const Path& folder) {
    std::error_code unreachable;
    const Path real = std::filesystem::weakly_canonical(folder, unreachable);
    if (unreachable || ++visits_[real] <= input_limit::links_to_folder) return;
    throw InputError(
        "links lead to {} in more than {} ways; remove some, and any that leads in a circle", real,
        input_limit::links_to_folder);
  }

  /// A file with an image's name counts even if it cannot be read, so that it is refused by name.
  void add(std::string path, FileType type) {
    FileEntry& entry = entries_.emplace_back(FileEntry{std::move(path), std::ssize(entries_)});
    try {
      entry.is_image =
          image_extension_length(entry.path) > 0 ||
          (type == FileType::regular &&
           has_image_signature(open_stream(name_of(entry.position))->read_up_to(signature_bytes)));
    } catch (const InputError&) {
      entry.is_image = true;  // Nothing shows that it is no image.
    }
  }

  std::string top_;
  std::vector<Path> listed_;
  std::map<Path, int64_t> visits_;
};

}  // namespace

std::unique_ptr<FileSet> open_folder(const Path& folder) {
  return std::make_unique<DiskFiles>(folder);
}

std::unique_ptr<FileSet> open_files(const std::vector<Path>& files) {
  return std::make_unique<DiskFiles>(files);
}

std::unique_ptr<FileSet> open_archive(const Path& archive) {
  return reinterpret_cast<ArchiveOpener (*)()>(load_plugin("archive", "libarchive"))()(archive);
}

bool starts_archive(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::array zip_xz_bzip2_zstd{"PK\3\4"sv, "PK\5\6"sv, "\xfd\x37zXZ"sv, "BZh91AY"sv,
                                         "\x28\xb5\x2f\xfd"sv};
  constexpr size_t tar_offset = 257;
  const auto starts = [&](std::string_view signature) { return start.starts_with(signature); };
  return std::ranges::any_of(zip_xz_bzip2_zstd, starts) ||
         (start.size() > tar_offset && start.substr(tar_offset).starts_with("ustar") &&
          contains(start, "\0"sv));
}

bool is_hidden_name(std::string_view name) {
  constexpr auto litter = std::to_array<std::string_view>(
      {// macOS
       "__macosx", "icon\r", "network trash folder", "temporary items",
       // Windows
       "$recycle.bin", "system volume information", "thumbs.db", "ehthumbs.db", "desktop.ini",
       // Synology, QNAP and NetApp
       "@eadir", "@tmp", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "@__thumb",
       "~snapshot",
       // Linux, Python and tar
       "lost+found", "__pycache__", "paxheader"});
  // "~$labels.csv" is Office's lock, and WSL copies a download's mark as a file of its own.
  return name.starts_with('.') || name.starts_with("~$") || name.starts_with("PaxHeaders.") ||
         name.ends_with(":Zone.Identifier") || is_among(lowercase(name), litter);
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace convoy
