// The [data] table, and paths.
#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "convoy/base/input_limits.h"
#include "convoy/job/tables.h"

namespace convoy {
namespace {

/// "$${" stands for a literal "${".
std::string expand_variables(const Section& section, std::string_view key, std::string text) {
  if (text == "~" || text.starts_with("~/")) text.replace(0, 1, "${HOME}");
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
                      "the variable ${{{}}} is not set; export it, also in the batch job, or write "
                      "the path out",
                      name);
    }
    text.replace(at, end + 1 - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

/// A shell would expand "/scratch/$USER". Here it would quietly make a folder of that name.
void refuse_bare_variables(const Section& section, std::string_view key, const Path& path) {
  Path reached;
  for (const Path& part : path) {
    reached /= part;
    const std::string& name = part.native();
    std::error_code absent;
    if (name.size() < 2 || name[0] != '$' || !has_only(name.substr(1), "_")) continue;
    if (std::filesystem::exists(reached, absent)) continue;
    section.fail_at(key, "there is no {}; for the variable, write ${{{}}}", reached,
                    name.substr(1));
  }
}

SourceSpec read_synthetic(Section source, const TaskSpec& task) {
  source.allow({"synthetic", "samples", "classes"});
  SourceSpec spec{.synthetic = source.integers("synthetic", {1, input_limit::channels}),
                  .samples = source.integer("samples", positive_count, 1024),
                  .classes = source.integer("classes", positive_count, 2)};
  const size_t axes = spec.synthetic.size();
  if (task.reads_text() && spec.synthetic != Shape{task.sequence_length}) {
    source.fail_at("synthetic", "found the shape {}; write [{}], the sequence_length",
                   format_shape(spec.synthetic), task.sequence_length);
  }
  if (!task.reads_text() && (axes < 1 || axes > 4)) {
    source.fail_at("synthetic",
                   "found the shape {}; write [features], [length, channels], [height, width, "
                   "channels] or [depth, height, width, channels]",
                   format_shape(spec.synthetic));
  }
  if (std::accumulate(spec.synthetic.begin(), spec.synthetic.end(), 1.0,
                      std::multiplies<double>()) > input_limit::sample_values) {
    source.fail_at("synthetic", "{} is over the limit of {} values; make it smaller",
                   format_shape(spec.synthetic), input_limit::sample_values);
  }
  return spec;
}

std::string read_layout(Section& source) {
  std::string layout = lowercase(trim(source.text("layout")));
  if (layout.size() < 2 || layout.find_first_not_of("ndhwc") != std::string::npos) {
    source.fail_at("layout",
                   "unknown layout '{}'; give one of the letters n, d, h, w and c for each axis, "
                   "as in nhwc or nchw",
                   source.text("layout"));
  }
  const std::string origin = source.raw("layout").origin;
  source.table().set("layout", layout).origin = origin;
  return layout;
}

PartSpec read_part(Section source, const Path& folder) {
  source.allow({"file", "split", "inputs", "labels", "layout", "first_label", "synthetic"});
  if (source.has("synthetic"))
    source.fail("a list may hold only files; give synthetic data without the [ ]");
  PartSpec spec{.file = read_path(source, "file", folder)};
  if (source.has("split")) spec.split = source.text("split");
  if (source.has("inputs")) spec.inputs = source.text("inputs");
  if (source.has("labels")) spec.labels = source.text("labels");
  if (source.has("layout")) spec.layout = read_layout(source);
  if (source.has("first_label")) spec.first_label = source.integer("first_label", {-1e9, 1e9});
  return spec;
}

/// "FILE[:SPLIT]" as a table.
Tree table_of_location(const Tree& value) {
  const auto [file, split] = parse_location(value.text());
  Tree table = Tree::table();
  table.origin = value.origin;
  table.set("file", file).origin = value.origin;
  if (split) table.set("split", *split).origin = value.origin;
  return table;
}

SourceSpec read_part_list(Section& data, std::string_view key, const Path& folder) {
  SourceSpec spec{.origin = data.raw(key).origin};
  for (Tree& item : data.table().find(key)->items()) {
    if (item.is(Tree::Kind::text)) item = table_of_location(item);
    spec.parts.push_back(read_part({item, fmt::format("[data.{}]", key)}, folder));
  }
  if (spec.parts.empty()) data.fail_at(key, "'{}' lists no files; give at least one", key);
  return spec;
}

SourceSpec read_source(Section& data, std::string_view key, const TaskSpec& task,
                       const Path& folder) {
  if (data.has(key, Tree::Kind::list)) return read_part_list(data, key, folder);
  if (!data.raw(key).is(Tree::Kind::table)) {
    data.text(key);
    data.table().set(key, table_of_location(data.raw(key)));
  }
  const Section source = data.section(key);
  SourceSpec spec = source.has("synthetic") ? read_synthetic(source, task)
                                            : SourceSpec{.parts = {read_part(source, folder)}};
  spec.origin = data.raw(key).origin;
  return spec;
}

/// The splits stay out of the resolved job, so that it can be run again with another fold.
void hold_out_fold(Section& data, DataSpec& spec) {
  const std::string fold = fmt::format("fold{}", data.integer("fold", any_count));
  if (spec.eval) {
    data.fail_at("eval", "'fold' chooses the eval data; remove 'eval', or make it 'test'");
  }
  const auto is_chosen = [](const PartSpec& part) {
    return !part.split.empty() || !part.inputs.empty();
  };
  if (spec.train.parts.empty() || std::ranges::any_of(spec.train.parts, is_chosen)) {
    data.fail_at("fold", "'fold' chooses among a file's splits; give 'train' as just the file");
  }
  SourceSpec held_out = spec.train;
  for (PartSpec& part : held_out.parts) part.split = fold;
  for (PartSpec& part : spec.train.parts) part.split = "not-" + fold;
  spec.eval = held_out;
}

Tree read_stage(Section& data) {
  if (!data.has("stage") || data.has("stage", Tree::Kind::boolean)) {
    return data.flag("stage", false) ? data.raw("stage") : Tree();
  }
  const std::string folder = data.text("stage");
  if (!folder.starts_with('/') && !folder.starts_with("${") && !folder.starts_with("~/")) {
    data.fail_at(
        "stage",
        "the staging folder '{}' is a relative path; write true, an absolute path, or a variable "
        "as in \"${{TMPDIR}}\"",
        folder);
  }
  return data.raw("stage");
}

AugmentSpec read_augment(Section augment) {
  augment.allow({"crop", "crop_padding", "flip", "resized_crop", "rotation", "scaling",
                 "color_jitter", "rand_augment", "noise", "gamma", "erasing", "mixup", "cutmix"});
  if (augment.has("crop")) augment.integers("crop", {1, 1e6});
  const bool names_axes =
      augment.has("flip", Tree::Kind::list) || augment.has("flip", Tree::Kind::text);
  const AugmentSpec spec{augment.integer("crop_padding", {0, 1e6}, 0),
                         !names_axes && augment.flag("flip", false)};
  if (augment.has("resized_crop") && (augment.has("crop") || spec.crop_padding > 0)) {
    const char* key = augment.has("crop") ? "crop" : "crop_padding";
    augment.fail_at(
        key,
        "'{}' and 'resized_crop' both choose what part of an image to show; remove one of them",
        key);
  }
  return spec;
}

bool read_grey_to_rgb(Section& data, const TaskSpec& task) {
  if (!data.flag("grey_to_rgb", false)) return false;
  if (!task.makes_images) return true;
  data.fail_at(
      "grey_to_rgb",
      "the task \"{}\" makes images like its data, so it takes no 'grey_to_rgb'; remove it",
      task.type);
}

}  // namespace

std::pair<std::string, std::optional<std::string>> parse_location(const std::string& text) {
  const size_t colon = text.rfind(':');
  const bool has_split = colon != std::string::npos && text.find('/', colon) == std::string::npos &&
                         !text.ends_with(".h5") && !text.ends_with(".hdf5");
  if (!has_split) return {text, std::nullopt};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

Path read_path(Section& section, std::string_view key, const Path& folder) {
  const Path written = expand_variables(section, key, section.text(key));
  if (written.empty()) section.fail_at(key, "'{}' is empty; give a path", key);
  const std::string origin = section.raw(key).origin;
  const Path whole =
      std::filesystem::absolute(origin.starts_with("--") ? written : folder / written);
  refuse_bare_variables(section, key, whole);
  // Resolving the folder makes ".." right beside symbolic links, and keeps the file's own name.
  std::error_code unreadable;
  const Path parent = std::filesystem::weakly_canonical(whole.parent_path(), unreadable);
  Path path = unreadable ? whole : parent / whole.filename();
  section.table().set(key, replace_all(path.string(), "${", "$${")).origin = origin;
  return path;
}

Path stage_folder(const DataSpec& data) {
  if (data.stage.is(Tree::Kind::boolean)) {
    const char* usual = std::getenv("TMPDIR");
    return usual != nullptr && *usual != '\0' ? usual : "/tmp";
  }
  Tree table = Tree::table({{"stage", data.stage}});
  const Section section(table, "[data]");
  Path folder = expand_variables(section, "stage", data.stage.text());
  if (folder.is_absolute()) return folder;
  section.fail_at("stage", "{} is '{}' here; it must be an absolute path", data.stage.text(),
                  folder);
}

void read_normalising(Section& data, std::vector<double>& mean, std::vector<double>& deviation) {
  mean = data.reals("mean", {-Bounds().highest}, {0});
  deviation = data.reals("std", {1e-30}, {1});
}

DataSpec read_data(Section data, const TaskSpec& task, const Path& folder) {
  data.allow(keys_by_table().at("data"));
  DataSpec spec{.train = read_source(data, "train", task, folder)};
  if (data.has("eval")) spec.eval = read_source(data, "eval", task, folder);
  if (data.has("test")) spec.test = read_source(data, "test", task, folder);
  if (data.has("fold")) hold_out_fold(data, spec);
  if (task.features && !spec.eval && !spec.test) {
    throw JobError("{}: 'features' needs real images to compare with; add eval under [data]",
                   task.features->origin);
  }
  spec.stage = read_stage(data);
  spec.shuffle = data.flag("shuffle", !task.carry_state);
  if (task.carry_state && spec.shuffle) {
    data.fail_at("shuffle", "carry_state reads the text in order; remove 'shuffle'");
  }
  if (!data.has("shuffle_window")) data.text("shuffle_window", "192MiB");
  spec.shuffle_window_bytes = read_bytes(data, "shuffle_window");
  spec.patch = read_patch(data, task);
  if (task.reads_text()) {
    for (const char* key : {"mean", "std", "augment", "grey_to_rgb"}) {
      if (data.has(key)) data.fail_at(key, "'{}' is for images, not text; remove it", key);
    }
    return spec;
  }
  read_normalising(data, spec.mean, spec.std);
  if (data.has("grey_to_rgb")) spec.grey_to_rgb = read_grey_to_rgb(data, task);
  spec.augment = read_augment(data.section("augment"));
  return spec;
}

}  // namespace convoy
