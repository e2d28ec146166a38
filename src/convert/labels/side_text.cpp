#include "side_text.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/io/text/unicode.h"
#include "convoy/io/text/utf8.h"

namespace convoy {
namespace {

std::string side_bytes(std::unique_ptr<Stream> stream) {
  constexpr int64_t most = input_limit::side_file_bytes;
  std::optional<std::string> content;
  if (stream->declared_bytes() <= most) content = inflated(std::move(stream))->read_whole(most);
  if (content) return std::move(*content);
  throw InputError(
      "it is over the limit of {} for labels or captions; keep only those of these images",
      format_bytes(most));
}

/// Says what other kinds of file are, since no --encoding would help with them.
void require_no_binary_format(std::string_view bytes) {
  const auto starts_with_any = [&](std::initializer_list<std::string_view> signatures) {
    return std::ranges::any_of(signatures, [&](auto start) { return bytes.starts_with(start); });
  };
  if (starts_with_any({"PK\3\4", "\xd0\xcf\x11\xe0"})) {
    throw InputError("it is a workbook; save it as CSV");
  }
  if (starts_with_any({"PAR1\x15"})) throw InputError("it is a Parquet file; save it as CSV");
  if (starts_with_any({"\x93NUMPY"})) {
    throw InputError(
        "it is a NumPy array, which can label only a NumPy array of as many images; for image "
        "files, give a table of names and labels");
  }
  if (starts_archive(bytes)) {
    throw InputError(
        "it is an archive of a kind that is not read for labels or captions; unpack it, or use "
        "gzip or zip");
  }
}

std::string side_text_of(const std::string& name, std::unique_ptr<Stream> stream,
                         const std::string& encoding) {
  const std::string bytes = side_bytes(std::move(stream));
  require_no_binary_format(bytes);
  std::string text = decoded_text(bytes, encoding);
  // One --encoding serves every file, and may have been meant for another.
  if (text != bytes && !has_byte_order_mark(bytes) && !contains(bytes, {"\0", 1}) &&
      is_utf8(bytes)) {
    log_warning(
        "{} is read as {}, as --encoding says, but is valid UTF-8 too; if it is UTF-8, save it "
        "with a byte-order mark",
        name, encoding);
  }
  return text;
}

bool is_zip_name(std::string_view name) {
  return lowercase(name).ends_with(".zip");
}

std::string read_text_on_disk(const std::string& name, const std::string& encoding) {
  if (!is_zip_name(name)) {
    return while_reading(name, [&] { return side_text_of(name, open_stream(name), encoding); });
  }
  const std::unique_ptr<FileSet> zip = open_archive(name);
  if (zip->entries().size() == 1) return read_side_text({zip.get(), 0}, encoding);
  throw InputError("{} holds {}; unpack it, and name the one that you mean", name,
                   count_of(std::ssize(zip->entries()), "file"));
}

}  // namespace

std::string_view unpacked_name(std::string_view name) {
  const bool is_packed = is_zip_name(name) || lowercase(name).ends_with(".gz");
  return is_packed ? name.substr(0, name.rfind('.')) : name;
}

bool is_table_name(std::string_view name) {
  const std::string plain = lowercase(unpacked_name(name));
  return plain.ends_with(".csv") || plain.ends_with(".tsv");
}

std::string read_side_text(const SideFile& file, const std::string& encoding) {
  const std::string name = file.files->name_of(file.index);
  if (!file.files->is_archive()) return read_text_on_disk(name, encoding);
  return while_reading(name, [&] {
    if (is_zip_name(file.path())) throw InputError("it is an archive in an archive; unpack one");
    return side_text_of(name, file.files->open(file.index), encoding);
  });
}

std::string use_side_text(const std::string& name, const std::string& encoding,
                          Catalogue& catalogue) {
  std::error_code absent;
  const bool is_on_disk = std::filesystem::exists(name, absent);
  const std::string ending = normal_form('/' + name);
  std::vector<SideFile*> found;
  for (SideFile& file : catalogue.side_files) {
    const bool is_meant =
        is_on_disk ? std::filesystem::equivalent(name, file.files->name_of(file.index), absent)
                   : normal_form('/' + file.path()).ends_with(ending);
    if (is_meant) found.push_back(&file);
    file.is_used = file.is_used || is_meant;
  }
  if (is_on_disk || found.empty()) return read_text_on_disk(name, encoding);
  if (found.size() == 1) return read_side_text(*found[0], encoding);
  throw InputError("{} could be {} or {}; give its folder too", name, found[0]->path(),
                   found[1]->path());
}

}  // namespace convoy
