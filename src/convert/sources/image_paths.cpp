// The paths of a source's images as text.

#include <algorithm>

#include "catalogue.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/io/text/unicode.h"
#include "convoy/io/text/utf8.h"
#include "folder_layout.h"

namespace convoy {
namespace {

class PathDecoder {
 public:
  PathDecoder(bool is_archive, const Path& source, const std::string& encoding)
      : is_archive_(is_archive), source_(source), encoding_(encoding) {}

  /// Name by name, so that a folder is spelt the same for all its files.
  std::string decode(const std::string& path) {
    std::vector<std::string> names = split(path, '/');
    for (std::string& name : names) name = normal_form(decode_name(name));
    // libarchive turns Windows' backslashes only in the paths that it can decode itself.
    const bool may_have_backslashes = is_archive_ && names.size() == 1 && !is_utf8(path);
    return may_have_backslashes ? replace_all(names[0], "\\", "/") : join(names, "/");
  }

  void log_warnings() const {
    if (not_utf8_.empty()) return;
    if (encoding_.empty()) {
      log_warning(
          "some names in {} are not UTF-8, such as '{}'; to have them readable, name their "
          "encoding with --encoding",
          source_, not_utf8_);
    } else if (!utf8_.empty()) {
      log_warning(
          "some names in {} are valid UTF-8, and are not read as {}: {}. If a class looks wrong, "
          "name it with --relabel OLD=NEW",
          source_, encoding_, join_first({utf8_.begin(), utf8_.end()}));
    }
  }

 private:
  std::string decode_name(const std::string& name) {
    if (is_utf8(name)) {
      const auto is_beyond_ascii = [](unsigned char byte) { return byte >= 0x80; };
      if (!encoding_.empty() && std::ranges::any_of(name, is_beyond_ascii)) utf8_.insert(name);
      return name;
    }
    not_utf8_ = as_utf8(name);
    if (encoding_.empty() && !is_archive_) return not_utf8_;
    const std::string encoding = encoding_.empty() ? "UTF-8" : encoding_;
    try {
      return as_utf8(recoded(name, encoding));
    } catch (const InputError&) {
      throw InputError(
          "the name '{}' in {} is not {}; name its encoding with --encoding. Windows writes zip "
          "files in cp437 or cp850 (Western), cp866 (Cyrillic), gbk or cp932 (Japanese)",
          not_utf8_, source_, encoding);
    }
  }

  bool is_archive_;
  const Path& source_;
  const std::string& encoding_;
  std::string not_utf8_;        ///< The last such name, escaped.
  std::set<std::string> utf8_;  ///< The names that the encoding would have changed.
};

}  // namespace

std::vector<std::string> image_paths(const FileSet& files, const Path& source,
                                     const std::string& encoding) {
  PathDecoder decoder(files.is_archive(), source, encoding);
  auto paths = transformed(files.entries(), [&](const FileEntry& entry) {
    return entry.is_image ? decoder.decode(entry.path) : "";
  });
  decoder.log_warnings();
  return paths;
}

}  // namespace convoy
