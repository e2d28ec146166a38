// The [data] table, and paths.
#include <cstdlib>

#include "parts.h"

namespace convoy {
namespace {

/// "$${" stands for a literal "${".
std::string expand_variables(const Section& section, std::string_view key, std::string text) {
  if (text.starts_with("~/")) text.replace(0, 1, "${HOME}");
  for (size_t at = 0; (at = text.find("${", at)) != std::string::npos;) {
    if (at > 0 && text[at - 1] == '$') {
      text.erase(at, 1);
      continue;
    }
    const size_t end = text.find('}', at);
    if (end == std::string::npos)
      section.fail_at(key, "a ${ in the path is never closed; add the }");
    const std::string name = text.substr(at + 2, end - at - 2);
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) {
      section.fail_at(key,
                      cat("the variable ${", name, "} is not set; export it, also in the batch",
                          " job, or write the path out"));
    }
    text.replace(at, end + 1 - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

std::string escape_variables(std::string text) {
  for (size_t at = 0; (at = text.find("${", at)) != std::string::npos; at += 3)
    text.insert(at, "$");
  return text;
}

SourceSpec read_synthetic(Section source) {
  source.allow({"synthetic", "samples", "classes"});
  SourceSpec spec{.synthetic = source.integers("synthetic", positive_count),
                  .samples = source.integer("samples", positive_count, 1024),
                  .classes = source.integer("classes", positive_count, 2)};
  if (spec.synthetic.size() != 3 && spec.synthetic.size() != 4) {
    source.fail_at("synthetic",
                   cat("found the shape ", format_shape(spec.synthetic), "; write",
                       " [height, width, channels] or [depth, height, width, channels]"));
  }
  return spec;
}

SourceSpec read_stored(Section source, const Path& folder) {
  source.allow({"file", "split", "inputs", "labels", "layout", "synthetic"});
  SourceSpec spec{.file = read_path(source, "file", folder)};
  if (source.has("split")) spec.split = source.text("split");
  if (source.has("inputs")) spec.inputs = source.text("inputs");
  if (source.has("labels")) spec.labels = source.text("labels");
  if (source.has("layout")) spec.layout = source.choice("layout", {"nhwc", "nchw"});
  return spec;
}

/// "FILE[:SPLIT]" as a table. A colon in a folder's name or before ".h5" starts no split.
Tree table_of_location(const Tree& value) {
  const std::string& text = value.text();
  const size_t colon = text.rfind(':');
  const bool has_split = colon != std::string::npos && text.find('/', colon) == std::string::npos &&
                         !text.ends_with(".h5") && !text.ends_with(".hdf5");
  Tree table = Tree::table();
  table.origin = value.origin;
  table.set("file", has_split ? text.substr(0, colon) : text).origin = value.origin;
  if (has_split) table.set("split", text.substr(colon + 1)).origin = value.origin;
  return table;
}

SourceSpec read_source(Section& data, std::string_view key, const Path& folder) {
  if (!data.raw(key).is(Tree::Kind::table)) {
    data.text(key);
    data.table().set(key, table_of_location(data.raw(key)));
  }
  const Section source = data.section(key);
  SourceSpec spec = source.has("synthetic") ? read_synthetic(source) : read_stored(source, folder);
  spec.origin = data.raw(key).origin;
  return spec;
}

}  // namespace

Path read_path(Section& section, std::string_view key, const Path& folder) {
  const Path written = expand_variables(section, key, section.text(key));
  if (written.empty()) section.fail_at(key, cat('\'', key, "' is empty; give a path"));
  const std::string origin = section.raw(key).origin;
  const Path whole =
      std::filesystem::absolute(origin.starts_with("--") ? written : folder / written);
  // Resolving the folder makes ".." right beside symbolic links, and keeps the file's own name.
  std::error_code unreadable;
  const Path parent = std::filesystem::weakly_canonical(whole.parent_path(), unreadable);
  Path path = unreadable ? whole : parent / whole.filename();
  section.table().set(key, escape_variables(path)).origin = origin;
  return path;
}

DataSpec read_data(Section data, const Path& folder) {
  data.allow({"train", "eval", "test", "mean", "std", "shuffle", "shuffle_window", "augment"});
  DataSpec spec{.train = read_source(data, "train", folder)};
  if (data.has("eval")) spec.eval = read_source(data, "eval", folder);
  if (data.has("test")) spec.test = read_source(data, "test", folder);
  spec.mean = data.reals("mean", {-Bounds().highest}, {0});
  spec.std = data.reals("std", {1e-30}, {1});
  spec.shuffle = data.flag("shuffle", true);
  if (!data.has("shuffle_window")) data.text("shuffle_window", "192MiB");
  spec.shuffle_window_bytes = read_bytes(data, "shuffle_window");
  spec.augment = read_augment(data.section("augment"));
  return spec;
}

}  // namespace convoy
