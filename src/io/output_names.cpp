#include "convoy/io/output_names.h"

#include <cctype>

#include "convoy/base/error.h"

namespace convoy {
namespace {

/// In lower case, with its dot. Empty if the name has none.
std::string format_suffix_of(const Path& path) {
  std::string suffix = lowercase(path.extension().string());
  const bool is_word = suffix.size() > 1 && has_only(suffix, ".") &&
                       std::isalpha(static_cast<unsigned char>(suffix[1])) != 0;
  return is_word ? suffix : "";
}

}  // namespace

void require_suffix(const Path& output, const std::vector<std::string>& suffixes,
                    const std::string& format) {
  const std::string suffix = format_suffix_of(output);
  if (suffix.empty() || is_among(suffix, suffixes)) return;
  throw InputError("this command writes {}, not {} files; use -o {}", format, suffix,
                   Path(output).replace_extension(suffixes.at(0)));
}

void require_new_file(const Path& output, bool force) {
  if (force || !std::filesystem::exists(output)) return;
  throw InputError("{} exists; choose another name, or pass --force", output);
}

void require_empty_folder(const Path& folder, const std::string& files) {
  if (const std::string suffix = format_suffix_of(folder);
      !suffix.empty() && !std::filesystem::is_directory(folder)) {
    throw InputError(
        "this command writes no {} file; end -o in {}, or in / for a folder with a PNG for each "
        "result",
        suffix, files);
  }
  if (std::filesystem::is_regular_file(folder) || !entries_of(folder).empty()) {
    throw InputError("{} is not an empty folder; name a new one, or end -o in {}", folder, files);
  }
}

Path numbered_png(const Path& folder, int64_t index, int64_t count) {
  return folder / fmt::format("{:0{}}.png", index, fmt::to_string(count - 1).size());
}

}  // namespace convoy
