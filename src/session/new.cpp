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
#include "job_draft.h"
#include "new_samples.h"
#include "pretrained_checks.h"
#include "run_checks.h"
#include "target.h"

namespace convoy {
namespace {

/// It has no file under jobs/, since a folder's config.json gives its layers.
constexpr const char* pretrained_template = "pretrained";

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

/// Without the line of a file that nobody has seen.
std::string cause_of(const InputError& error, const Path& file) {
  std::string cause = error.what();
  if (cause.starts_with(fmt::format("{}:", file)))
    cause.erase(0, cause.find(' ', file.string().size()) + 1);
  return cause;
}

/// The test split of a competition often has no labels.
void drop_unusable_test(JobDraft& draft, const JobSpec& job, const DatasetInfo& train) {
  if (!job.data.test) return;
  try {
    open_held_out(job, *job.data.test, train);
  } catch (const InputError& error) {
    log_warning("the job gets no test data: {}", cause_of(error, draft.file));
    draft.job.find("data")->erase("test");
  }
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

/// Without the keys that would refuse data to which the template can still be fitted.
JobDraft undemanding(JobDraft draft, int64_t least_batch = 1) {
  Tree& job = draft.job;
  job.find("train")->set("batch", least_batch);
  job.find("train")->erase("micro_batch");
  if (job.get("task").text_or("loss", "") == "bce") job.find("task")->set("loss", "l2");
  return draft;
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
  const int64_t least =
      std::max(has_batch_norm ? least_batch_norm_samples : 1, workload.job().micro_batches().begin);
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

/// Gives the job the settings that suit its device. `workload` holds it as drafted.
void set_for_device(JobDraft& draft, const Workload& workload, NewResult& result) {
  const ResourceSpec& asked = workload.job().resources;
  const std::optional<Site> site = site_of(asked);
  const bool on_gpu = takes_gpu(asked, site);
  result.device = on_gpu ? "cuda" : "cpu";
  if (!on_gpu) return;
  for (const GpuSetting& setting : settings_for_gpu(workload, find_gpu_target(asked, site))) {
    if (setting.key == std::string("micro_batch") && workload.job().micro_batches().size() == 1)
      continue;
    draft.choose("train", setting.key, setting.value, setting.reason);
  }
  result.most_ranks =
      workload.job().train.batch / draft.job.at("train").at("micro_batch").integer();
}

std::string text_of(const JobDraft& draft, const NewOptions& options, bool on_gpu) {
  return fmt::format(
      "# The template {}, fitted to {}.\n# Its settings suit a {}. For a {}'s, run convoy new with "
      "--device {}.\n{}",
      options.template_name, to_json(Path(options.data).filename().string()),
      on_gpu ? "GPU" : "CPU", on_gpu ? "CPU" : "GPU", on_gpu ? "cpu" : "cuda",
      job_file_text(draft.job, draft.comments));
}

/// Gives the job the dataset's splits.
void use_dataset(const DatasetLocation& location, const Path& folder, Tree& job) {
  set_sources(*job.find("data"), choose_splits(location, path_from(folder, location.file)));
  if (!job.at("data").has("eval") && !job.at("data").has("fold")) {
    log_warning(
        "{} has no validation split, so the job evaluates nothing while it trains, and its model "
        "is the last checkpoint; convoy convert sets one aside with --val-fraction 0.1",
        location.file);
    job.find("train")->erase("select_by");
  }
}

/// The template with the dataset's splits, and the task that they call for.
JobDraft start_draft(Tree start, const NewOptions& options, const Path& file, const Path& folder) {
  JobDraft draft{std::move(start), file};
  Tree& job = draft.job;
  drop_gpu_settings(*job.find("train"));
  keep_target(options, folder, job);
  use_dataset(suit_template(options.template_name, data_location(options), job), folder, job);
  choose_task(draft, options.template_name, options.task);
  return draft;
}

/// Weights that held out a fold have seen all the others, so the job holds out the same one.
void choose_fold(JobDraft& draft, const Path& data, const WeightFile* weights) {
  if (!draft.job.at("data").has("fold")) return;
  draft.comments["data.fold"] =
      "This fold is held out. To cross-validate, add a table [sweep] that lists all folds, as in "
      "data.fold = [0, 1, 2].";
  if (weights == nullptr || weights->header().job.empty()) return;
  const Tree fold = job_of(weights->header()).at("data").get("fold");
  if (fold.is(Tree::Kind::null)) return;
  if (!is_among(fmt::format("fold{}", fold.integer()), splits_of({.file = data}))) return;
  draft.choose("data", "fold", fold, "This fold is held out, as it was for the starting weights.");
}

/// The model that the template `pretrained` stands for. Other templates have none.
std::optional<Transformer> pretrained_model(const NewOptions& options) {
  if (options.template_name == pretrained_template) {
    Transformer model = read_pretrained(options.init);
    model.is_tied = model.is_tied && !WeightFile(options.init).shapes().contains("head.weight");
    return model;
  }
  if (options.lora_rank > 0) {
    throw InputError(
        "--lora is for the template {}, and for {}; in other jobs, give layers the key lora",
        pretrained_template, module_template);
  }
  if (is_pretrained_transformer(options.init)) {
    throw InputError("{} has a network of its own; use the template {}", options.init,
                     pretrained_template);
  }
  return std::nullopt;
}

TemplateData template_data_of(const DatasetInfo& info, Dataset& train, bool is_pretrained) {
  return {.name = info.name,
          .rows = info.rows,
          .image = info.image_shape,
          .pixels = info.pixel_type,
          .stored_pixels =
              train.cases() != nullptr ? train.cases()->format().pixel_type : info.pixel_type,
          .is_pretrained = is_pretrained};
}

JobDraft draft_module_job(const NewOptions& options, const Path& file, const Path& folder) {
  if (options.model.empty()) throw InputError("it needs the module's file; give --model FILE.pt2");
  const ModuleOutline module = outline_module(options.model);
  DatasetLocation location = data_location(options);
  location.content = module.content;
  const Head head = head_for_module(module, location, options.task);
  JobDraft draft{.file = file};
  draft.job = module_job(module, path_from(folder, options.model), head, draft.comments);
  keep_target(options, folder, draft.job);
  use_dataset(location, folder, draft.job);
  std::optional<WeightFile> weights;
  if (!options.init.empty()) weights.emplace(choose_checkpoint(options.init));
  choose_fold(draft, location.file, weights ? &*weights : nullptr);
  const bool has_patches = trains_on_patches(module, head, location);
  if (has_patches) design_patches(draft, module);

  const JobSpec plain = undemanding(draft, module.micro_batches.begin).load();
  const std::unique_ptr<Dataset> train = open_training_data(plain);
  drop_unusable_test(draft, plain, train->info());
  const DatasetInfo info = inputs_of(plain.data.train, *train).like;
  TemplateData data = template_data_of(info, *train, weights || options.lora_rank > 0);
  if (!has_patches && !module.returns_loss) {
    if (head == Head::one_class) data.outputs = count_outputs(plain.task, info, *train);
    data.statistics = statistics_for(plain.data.train, *train);
  }
  fit_module_job(draft, module, data);
  if (weights) {
    draft.job.find("train")->set("init", path_from(folder, weights->path()));
    draft.choose("optimizer", "lr", 1e-4, "Trained weights take small steps.");
    draft.comments["networks.model.file"] = "train.init replaces the weights in this file.";
  }
  if (options.lora_rank > 0) tune_with_lora(module, options.lora_rank, draft.job, draft.comments);
  complete_recipe(draft.job, data, draft.comments);
  if (head == Head::values) keep_scale_of_targets(draft, *train);
  return draft;
}

JobDraft draft_job(const NewOptions& options, const Path& file) {
  const Path folder = options.output.empty() ? Path() : file.parent_path();
  if (options.template_name == module_template) return draft_module_job(options, file, folder);
  if (!options.model.empty()) throw InputError("--model is for the template {}", module_template);
  const bool is_unet = options.template_name == "unet";
  const std::optional<Transformer> model = pretrained_model(options);
  JobDraft draft =
      start_draft(model ? fine_tuning_job(*model, options.lora_rank)
                        : parse_toml(template_text(options.template_name), options.template_name),
                  options, file, folder);
  std::optional<WeightFile> weights;
  if (!options.init.empty()) weights.emplace(choose_checkpoint(options.init));
  if (weights && !weights->header().modules.empty()) {
    throw InputError("{} is of a PyTorch module; use the template {}, with --model", options.init,
                     module_template);
  }
  choose_fold(draft, data_location(options).file, weights ? &*weights : nullptr);
  if (is_unet) design_unet(draft, weights ? &*weights : nullptr);
  if (model && model->reads_text()) fit_pretrained_text(draft, *model, options.init);

  const JobSpec plain = undemanding(draft).load();
  const std::unique_ptr<Dataset> train = open_training_data(plain);
  drop_unusable_test(draft, plain, train->info());
  const DatasetInfo info = inputs_of(plain.data.train, *train).like;
  TemplateData data = template_data_of(info, *train, weights.has_value());
  if (!is_unet) {
    data.outputs = count_outputs(plain.task, info, *train);
    data.statistics = statistics_for(plain.data.train, *train);
    fit_template(draft.job, data);
  }
  if (weights) {
    if (!model) start_from(*weights, draft, data, info.classes);
    if (model && !model->reads_text())
      fit_pretrained_images(draft, *model, *weights, data, info.classes);
    draft.job.find("train")->set("init", path_from(folder, weights->path()));
  }
  complete_recipe(draft.job, data, draft.comments);
  return draft;
}

}  // namespace

void JobDraft::choose(const std::string& table, const std::string& key, Tree value,
                      std::string reason) {
  job.find(table)->set(key, std::move(value));
  comments[fmt::format("{}.{}", table, key)] = std::move(reason);
}

JobSpec JobDraft::load() const {
  return load_job_text(job_file_text(job), file, {});
}

std::vector<std::string> template_names() {
  std::vector<std::string> names = shipped_templates().keys();
  for (const char* name : {module_template, pretrained_template}) {
    names.insert(std::ranges::upper_bound(names, name), name);
  }
  return names;
}

void require_template(const std::string& name) {
  if (is_among(name, template_names())) return;
  throw InputError("there is no template '{}'; {}", name, suggest(name, template_names()));
}

std::string template_text(const std::string& name) {
  require_template(name);
  return shipped_templates().at(name).text();
}

NewResult new_job(const NewOptions& options) {
  const std::string& name = options.template_name;
  const bool has_output = !options.output.empty();
  if (has_output) require_new_file(options.output, options.force);
  const Path file = std::filesystem::absolute(has_output ? options.output : Path(name + ".toml"))
                        .lexically_normal();
  NewResult result{.template_name = name};
  try {
    JobDraft draft = draft_job(options, file);
    std::optional<Workload> drafted(std::in_place, draft.load());
    if (spread_over_ranks(draft.job, *drafted)) drafted.emplace(draft.load());
    const Workload& workload = *drafted;
    check_new_run(workload);
    check_modules_if_quick(workload.job());
    set_for_device(draft, workload, result);
    result.job = text_of(draft, options, result.device == "cuda");
    result.parameters = workload.graph().parameter_count();
  } catch (const InputError& error) {
    throw InputError("cannot fit {} to {}: {}", name, options.data, cause_of(error, file));
  }
  if (has_output) {
    write_file(options.output, result.job);
    result.file = options.output;
  }
  return result;
}

Tree to_tree(const NewResult& result) {
  return to_tree(result, Tree::table({{"template", result.template_name}}));
}

}  // namespace convoy
