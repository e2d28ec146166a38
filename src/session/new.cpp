#include "convoy/session/new.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/data/describe.h"
#include "convoy/fit/forecast.h"
#include "convoy/io/output_names.h"
#include "convoy/model/templates.h"
#include "convoy/session/job_source.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"
#include "convoy/session/workload.h"
#include "run_checks.h"
#include "target.h"

namespace convoy {
namespace {

Tree shipped_templates() {
  return Tree::table({
#include "templates.inc"
  });
}

/// As a job file in `folder` names it: relative if it lies there or below, so that they can move
/// together.
std::string path_from(const Path& folder, const Path& file) {
  const Path whole = std::filesystem::absolute(file).lexically_normal();
  const Path below = whole.lexically_relative(folder);
  return replace_all((below.empty() || *below.begin() == ".." ? whole : below).string(), "${",
                     "$${");
}

DatasetLocation data_location(const NewOptions& options) {
  DatasetLocation location = options.arrays;
  location.file = options.data;
  std::error_code absent;
  if (std::filesystem::exists(location.file, absent)) return location;
  const auto [file, split] = parse_location(options.data);
  location.file = file;
  location.split = split.value_or("");
  return location;
}

/// Replaces the template's own sources.
void set_sources(Tree& data, Tree sources) {
  for (const char* key : {"train", "eval", "test"}) data.erase(key);
  sources.merge(data);
  data = std::move(sources);
}

/// `file` is where the job is meant to lie.
JobSpec load_draft(const Tree& job, const Path& file) {
  return load_job_text(job_file_text(job), file, {});
}

/// Without the line of a file that nobody has seen.
std::string cause_of(const InputError& error, const Path& file) {
  std::string cause = error.what();
  if (cause.starts_with(fmt::format("{}:", file)))
    cause.erase(0, cause.find(' ', file.string().size()) + 1);
  return cause;
}

/// The test split of a competition often has no labels.
void drop_unusable_test(Tree& job, const JobSpec& draft, const DatasetInfo& train,
                        const Path& file) {
  if (!draft.data.test) return;
  try {
    open_held_out(draft, *draft.data.test, train);
  } catch (const InputError& error) {
    log_warning("the job gets no test data: {}", cause_of(error, file));
    job.find("data")->erase("test");
  }
}

/// Where the file names no classes, the largest label tells. In masks, 255 stands for none if no
/// value comes near it.
int64_t count_outputs(Tree& job, const TaskSpec& task, const DatasetInfo& info, Dataset& train) {
  if (task.content.kind == RowContent::Kind::targets) {
    if (info.extra.shape.size() == 1) return info.extra.shape[0];
    throw InputError(
        "{} has targets of {}, but this template predicts a few numbers for an image; for maps, "
        "start from jobs/unet.toml with task.type = \"regress\"",
        info.name, format_shape(info.extra.shape));
  }
  if (!task.predicts_classes()) return 0;
  const bool has_masks = task.content.kind == RowContent::Kind::mask;
  if (!has_masks && !info.classes.empty()) return std::max<int64_t>(std::ssize(info.classes), 2);
  const int64_t limit = has_masks ? most_mask_classes : 1 << 20;
  train.limit_labels(limit);
  std::vector<double> counts = count_classes(train, limit);
  const auto drop_unused = [&] {
    while (counts.size() > 2 && counts.back() == 0) counts.pop_back();
  };
  drop_unused();
  constexpr int64_t void_label = 255;
  if (has_masks && counts.size() == void_label + 1 && counts[void_label - 1] == 0) {
    if (std::all_of(counts.begin() + 1, counts.end() - 1,
                    [](double count) { return count == 0; })) {
      throw InputError("the masks of {} hold 0 and 255; store classes as 0, 1, 2 and so on",
                       info.name);
    }
    log_info("255 in the masks is taken for no class");
    job.find("task")->set("ignore_index", void_label);
    counts.pop_back();
    drop_unused();
  }
  return std::max(std::ssize(counts), std::ssize(info.classes));
}

Tree statistics_for(const SourceSpec& source, Dataset& train) {
  if (train.info().pixel_type == DType::i32) return {};
  if (const PartSpec& part = source.parts[0]; !part.split.starts_with("not-")) {
    const SplitDescription split =
        describe_dataset(location_of(part, {.kind = RowContent::Kind::nothing})).splits.at(0);
    const auto is_whole = [&](const Tree& list) {
      return std::ssize(list.items()) == train.info().image_shape.back();
    };
    if (!part.split.empty() && is_whole(split.mean) && is_whole(split.std)) {
      return Tree::table({{"mean", split.mean}, {"std", split.std}});
    }
  }
  return estimate_statistics(train);
}

/// Takes over the normalisation that the weights were trained with, and their head if the `classes`
/// are the same.
void start_from(const WeightFile& weights, Tree& job, const TemplateData& data,
                const std::vector<std::string>& classes) {
  if (data.outputs == 0)
    throw InputError("--init is for templates with a head to replace; set train.init by hand");
  const CheckpointHeader& header = weights.header();
  if (!header.job.empty()) {
    const Tree earlier = parse_toml(header.job, weights.path());
    for (const char* key : {"mean", "std"}) job.find("data")->set(key, earlier.at("data").at(key));
  }
  const bool has_same_classes =
      !header.inputs.empty() && !classes.empty() &&
      ModelInputs::from_text(header.inputs, weights.path()).like.classes == classes;
  set_up_fine_tuning(job, has_same_classes);
}

/// Brings the images to the channels that the weights of `first_layer` take.
void match_channels(const WeightFile& weights, const std::string& first_layer, Tree& job,
                    const TemplateData& data) {
  const auto filter = weights.shapes().find(first_layer + ".weight");
  if (filter == weights.shapes().end() || filter->second.size() < 4) return;
  const int64_t taken = filter->second[1];
  const int64_t stored = data.image.back();
  Tree& keys = *job.find("data");
  if (stored == 1 && taken == 3) {
    keys.set("grey_to_rgb", true);
  } else if (stored != taken) {
    throw InputError("{} takes images of {}, but {} has {}{}", weights.path(),
                     count_of(taken, "channel"), data.name, stored,
                     stored == 3 && taken == 1
                         ? "; convoy convert makes them grey with --channels 1"
                         : "; leave out --init");
  }
  // The template's normalisation is for its usual weights, which these are not.
  if (const auto values = std::ssize(keys.get("mean").items()); values > 1 && values != taken) {
    for (const char* key : {"mean", "std"}) keys.set(key, data.statistics.at(key));
  }
}

/// Without the keys that would refuse data to which the template can still be fitted.
Tree undemanding(Tree job) {
  job.find("train")->set("batch", 1);
  job.find("train")->erase("micro_batch");
  if (job.get("task").text_or("loss", "") == "bce") job.find("task")->set("loss", "l2");
  return job;
}

/// A template that ships with a GPU's settings is fitted without them, as the others are.
void drop_gpu_settings(Tree& train) {
  if (!train.has("precision")) return;
  for (const char* key : {"precision", "micro_batch"}) train.erase(key);
}

/// Writes the target into the job's [resources], so that `plan` and `train` go by it too.
void keep_target(const NewOptions& options, const Path& folder, Tree& job) {
  Tree resources = Tree::table();
  if (!options.device.empty()) resources.set("device", options.device);
  if (!options.gpu_type.empty()) resources.set("gpu_type", options.gpu_type);
  if (!options.gpu_memory.empty()) resources.set("gpu_memory", options.gpu_memory);
  if (options.ranks > 0) resources.set("ranks", options.ranks);
  if (const std::string& site = options.site; !site.empty()) {
    resources.set("site", has_only(site, "-_") ? site : path_from(folder, site));
  }
  if (!resources.keys().empty()) job.set("resources", resources);
}

/// Lowers the micro-batch until each of the job's ranks has one. Returns whether it did.
bool spread_over_ranks(Tree& job, const Workload& workload) {
  const TrainSpec& train = workload.job().train;
  const int ranks = workload.job().resources.ranks;
  if (ranks <= train.slots()) return false;
  const bool has_batch_norm = workload.job().trains_batch_norm();
  const int64_t least = has_batch_norm ? least_batch_norm_samples : 1;
  int64_t most_ranks = train.slots();
  for (int64_t size = train.micro_batch - 1; size >= least; --size) {
    if (train.batch % size != 0) continue;
    most_ranks = train.batch / size;
    if (most_ranks < ranks) continue;
    job.find("train")->set("micro_batch", size);
    return true;
  }
  throw InputError(
      "its batch of {} gives work to at most {}{}; lower --ranks, or leave it out and raise the "
      "batch in the job file",
      train.batch, count_of(most_ranks, "rank"),
      has_batch_norm ? ", since batch norm needs several samples on each" : "");
}

/// The job's text with the settings that suit its device. `workload` holds it as drafted.
std::string text_for_device(Tree job, const Workload& workload, NewResult& result) {
  const ResourceSpec& asked = workload.job().resources;
  const std::optional<Site> site = site_of(asked);
  const bool on_gpu = takes_gpu(asked, site);
  result.device = on_gpu ? "cuda" : "cpu";
  if (!on_gpu) {
    return fmt::format(
        "# Its settings suit a CPU. For a GPU's, run convoy new with --device cuda.\n{}",
        job_file_text(job));
  }
  const std::vector<GpuSetting> settings = settings_for_gpu(workload, find_gpu_target(asked, site));
  for (const GpuSetting& setting : settings) job.find("train")->set(setting.key, setting.value);
  result.most_ranks = workload.job().train.batch / job.at("train").at("micro_batch").integer();
  std::string text = job_file_text(job);
  for (const GpuSetting& setting : settings) {
    const size_t line = text.find(fmt::format("\n{} = ", setting.key), text.find("[train]\n"));
    const std::string& reason = setting.reason;  // It may quote a card's name from the user.
    text.insert(line,
                fmt::format("\n# {}", has_control_character(reason) ? to_json(reason) : reason));
  }
  return fmt::format(
      "# Its settings suit a GPU. For a CPU's, run convoy new with --device cpu.\n{}", text);
}

Tree draft_job(const NewOptions& options, const Path& file) {
  const std::string& name = options.template_name;
  Tree job = parse_toml(template_text(name), name);
  const Path folder = options.output.empty() ? Path() : file.parent_path();
  drop_gpu_settings(*job.find("train"));
  keep_target(options, folder, job);
  const DatasetLocation location = data_location(options);
  set_sources(*job.find("data"), choose_splits(location, path_from(folder, location.file)));
  if (!job.at("data").has("eval") && !job.at("data").has("fold")) {
    log_warning(
        "{} has no validation split, so the job evaluates nothing while it trains, and its model "
        "is the last checkpoint; convoy convert sets one aside with --val-fraction 0.1",
        location.file);
    job.find("train")->erase("select_by");
  }

  const JobSpec plain = load_draft(undemanding(job), file);
  const std::unique_ptr<Dataset> train = open_training_data(plain);
  drop_unusable_test(job, plain, train->info(), file);
  const DatasetInfo info = inputs_of(plain.data.train, *train).like;
  const TemplateData data{.name = info.name,
                          .rows = info.rows,
                          .image = info.image_shape,
                          .pixels = info.pixel_type,
                          .outputs = count_outputs(job, plain.task, info, *train),
                          .statistics = statistics_for(plain.data.train, *train),
                          .is_pretrained = !options.init.empty()};
  fit_template(job, data);
  if (!data.is_pretrained) return job;
  const Path weights = choose_checkpoint(options.init);
  const WeightFile opened(weights);
  start_from(opened, job, data, info.classes);
  match_channels(opened, plain.networks[0].layers[0].name, job, data);
  job.find("train")->set("init", path_from(folder, weights));
  return job;
}

}  // namespace

std::vector<std::string> template_names() {
  return shipped_templates().keys();
}

std::string template_text(const std::string& name) {
  if (const Tree all = shipped_templates(); all.has(name)) return all.at(name).text();
  throw InputError("there is no template '{}'; {}", name, suggest(name, template_names()));
}

NewResult new_job(const NewOptions& options) {
  const std::string& name = options.template_name;
  const bool has_output = !options.output.empty();
  if (has_output) require_new_file(options.output, options.force);
  const Path file = std::filesystem::absolute(has_output ? options.output : Path(name + ".toml"))
                        .lexically_normal();
  const Path data = options.data;
  NewResult result{.template_name = name};
  std::string text =
      fmt::format("# The template {}, fitted to {}.\n", name, to_json(data.filename().string()));
  try {
    Tree job = draft_job(options, file);
    std::optional<Workload> drafted(std::in_place, load_draft(job, file));
    if (spread_over_ranks(job, *drafted)) drafted.emplace(load_draft(job, file));
    const Workload& workload = *drafted;
    check_new_run(workload);
    text += text_for_device(job, workload, result);
    result.parameters = workload.graph().parameter_count();
  } catch (const InputError& error) {
    throw InputError("cannot fit {} to {}: {}", name, data, cause_of(error, file));
  }
  result.job = text;
  if (has_output) {
    write_file(options.output, text);
    result.file = options.output;
  }
  return result;
}

Tree to_tree(const NewResult& result) {
  return to_tree(result, Tree::table({{"template", result.template_name}}));
}

}  // namespace convoy
