#include <algorithm>
#include <climits>

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "parts.h"

namespace convoy {
namespace {

/// Runs a parser that knows nothing of job files, and gives its error a place.
template <class Parse>
auto parse_at(Section& section, std::string_view key, Parse parse) {
  const Tree& value = section.raw(key);
  const std::string text =
      value.is(Tree::Kind::integer) ? fmt::to_string(value.integer()) : section.text(key);
  try {
    const auto result = parse(text);
    if (result <= 0) throw InputError("it must be above zero");
    return result;
  } catch (const InputError& error) {
    section.fail_at(key, fmt::format("{}: {}", key, error.what()));
  }
}

/// The largest divisor of the batch up to 32. Where that is too small for the job's batch norm, it
/// is the next larger divisor, which may be the whole batch.
int64_t default_micro_batch(int64_t batch, const JobSpec& job) {
  int64_t size = std::min<int64_t>(batch, 32);
  while (batch % size != 0) --size;
  if (size >= std::min(batch, least_batch_norm_samples) || !job.trains_batch_norm()) return size;
  for (++size; batch % size != 0;) ++size;
  return size;
}

void read_length(Section& train, TrainSpec& spec) {
  if (train.has("epochs") && train.has("steps")) {
    train.fail_at("steps", "found both 'epochs' and 'steps'; keep one");
  }
  if (train.has("steps")) {
    spec.steps = train.integer("steps", positive_count);
  } else {
    spec.epochs = train.integer("epochs", positive_count);
  }
}

void read_batch(Section& train, const JobSpec& job, TrainSpec& spec) {
  spec.batch = train.integer("batch", {1, 1e7});
  spec.micro_batch =
      train.integer("micro_batch", positive_count, default_micro_batch(spec.batch, job));
  if (spec.batch % spec.micro_batch != 0) {
    train.fail_at(
        "micro_batch",
        fmt::format("micro_batch = {} does not divide batch = {}; use a divisor, such as {}",
                    spec.micro_batch, spec.batch, default_micro_batch(spec.batch, job)));
  }
}

/// Which metrics there are shows only once the model is built, and whether the default applies once
/// the data is open. So the default is not written down here.
void read_selection(Section& train, const JobSpec& job, TrainSpec& spec) {
  const bool has_eval = job.data.eval.has_value();
  if (has_eval) spec.select_by = default_selection_for(job.task);
  if (train.has("select_by")) spec.select_by = lowercase(train.text("select_by"));
  if (spec.select_by == "none") spec.select_by.clear();
  if (train.has("patience")) spec.patience = train.integer("patience", positive_count);
  if (!has_eval && (spec.patience > 0 || !spec.select_by.empty())) {
    const char* key = spec.patience > 0 ? "patience" : "select_by";
    train.fail_at(key, fmt::format("'{}' needs data to evaluate on; add eval under [data]", key));
  }
  if (spec.patience > 0 && spec.select_by.empty()) {
    train.fail_at("patience", "'patience' needs a metric; set select_by to one, such as loss");
  }
}

TrainSpec read_train(Section train, const JobSpec& job, const Path& folder) {
  train.allow(keys_of_table("train"));
  TrainSpec spec;
  read_length(train, spec);
  read_batch(train, job, spec);
  spec.seed = train.integer("seed", {0, 9e18}, 0);
  const std::string precision = train.choice("precision", {"fp32", "tf32", "bf16", "fp16"}, "fp32");
  spec.tf32 = precision == "tf32";
  spec.storage = storage_of(precision);
  if (train.has("init")) spec.init = read_path(train, "init", folder);
  if (train.has("init") || train.has("check_init"))
    spec.check_init = train.flag("check_init", true);
  if (train.has("checkpoint_every", Tree::Kind::integer)) {
    spec.checkpoint_steps = train.integer("checkpoint_every", positive_count);
  } else {
    train.text("checkpoint_every", "10m");
    spec.checkpoint_seconds = read_seconds(train, "checkpoint_every");
  }
  spec.keep_checkpoints = train.integer("keep_checkpoints", positive_count, 3);
  if (train.has("eval_every")) spec.eval_every = train.integer("eval_every", positive_count);
  if (train.has("log_every")) spec.log_every = train.integer("log_every", positive_count);
  read_selection(train, job, spec);
  return spec;
}

ResourceSpec read_resources(Section resources, const Path& folder) {
  resources.allow(keys_of_table("resources"));
  const auto count = [&](const char* key, double most) {
    return resources.has(key) ? static_cast<int>(resources.integer(key, {1, most})) : 0;
  };
  if (lowercase(resources.text("device", "auto")) == "gpu") {
    resources.fail_at("device", "unknown device 'gpu'; did you mean 'cuda'?");
  }
  ResourceSpec spec{.device = resources.choice("device", {"auto", "cpu", "cuda"}, "auto"),
                    .transport = resources.choice("transport", {"auto", "nccl", "mpi"}, "auto"),
                    .nodes = count("nodes", 1e6),
                    .ranks = count("ranks", 1e6),
                    .threads = count("threads", 1024)};
  if (resources.has("data_memory")) spec.data_memory = read_bytes(resources, "data_memory");
  if (resources.has("memory")) spec.memory = read_bytes(resources, "memory");
  if (resources.has("gpu_memory")) spec.gpu_memory = read_bytes(resources, "gpu_memory");
  if (resources.has("gpu_type")) spec.gpu_type = resources.text("gpu_type");
  if (resources.has("walltime")) spec.walltime = read_seconds(resources, "walltime");
  if (resources.has("site")) spec.site = resources.text("site");
  if (!has_only(spec.site, "-_")) spec.site = read_path(resources, "site", folder);
  return spec;
}

std::string read_header(Section& root, const Path& file) {
  const int64_t version = root.integer("format_version", positive_count, job_format_version);
  if (version > job_format_version) {
    root.fail_at("format_version",
                 fmt::format("it has format {}, but this convoy reads up to {}; use a newer convoy",
                             version, job_format_version));
  }
  root.allow({"format_version", "name", "data", "task", "networks", "blocks", "optimizer", "train",
              "resources", "sweep"});
  std::string name = root.text("name", file.stem().string());
  if (name.empty() || name == "." || name == ".." || contains(name, "/") ||
      name.size() > NAME_MAX) {
    root.fail_at("name", fmt::format("'{}' cannot name a run folder; use a plain name", name));
  }
  return name;
}

/// What the task asks of the data.
void check_data_for_task(Section data, const JobSpec& job) {
  const bool is_text = job.task.type == "language_model";
  for (const char* key : {"train", "eval", "test"}) {
    const Tree& shape = data.table().get(key).get("synthetic");
    if (shape.is(Tree::Kind::null)) continue;
    const Shape sizes = data.section(key).integers("synthetic", positive_count);
    if (is_text ? sizes == Shape{job.task.sequence_length} : sizes.size() > 1) continue;
    data.fail_at(
        key,
        fmt::format("found the shape {}; write {}", format_shape(sizes),
                    is_text ? fmt::format("[{}], the sequence_length", job.task.sequence_length)
                            : "[height, width, channels] or [depth, height, width, channels]"));
  }
  if (job.task.carry_state && job.data.shuffle) {
    data.fail_at("shuffle", "carry_state reads the text in order; remove 'shuffle'");
  }
  if (job.task.features && !job.data.eval && !job.data.test) {
    throw JobError(
        fmt::format("{}: 'features' needs real images to compare with; add eval under [data]",
                    job.task.features->origin));
  }
}

JobSpec resolve_job(Tree written, const Path& file, const std::vector<Override>& overrides,
                    const SweepPoint* point, const Tree& recorded) {
  JobSpec job{.resolved = std::move(written)};
  std::vector<Override> changes = overrides;
  if (point != nullptr) {
    for (const Override& change : overrides_of(*point)) changes.push_back(change);
  }
  const std::vector<Override> in_blocks = apply_overrides(job.resolved, changes);
  if (point == nullptr && job.resolved.has("sweep")) {
    throw JobError(fmt::format(
        "{}: a [sweep] is many jobs; queue them with convoy submit, or choose one, as in --point 1",
        job.resolved.at("sweep").origin));
  }
  job.resolved.erase("sweep");
  take_recorded_defaults(job.resolved, recorded);
  const Path folder = file.parent_path();

  Section root(job.resolved, "top level");
  job.name = read_header(root, file);
  const Tree networks = job.resolved.get("networks");
  job.task = read_task(root.section("task"), networks, folder);
  job.data = read_data(root.section("data"), job.task, folder);
  check_data_for_task(root.section("data"), job);
  job.networks = take_networks(root, job.task, in_blocks);
  read_optimizers(root.section("optimizer"), job.task, job.networks);
  job.train = read_train(root.section("train"), job, folder);
  job.resources = read_resources(root.section("resources"), folder);
  return job;
}

}  // namespace

bool JobSpec::trains_batch_norm() const {
  const auto learns_statistics = [](const LayerSpec& layer) {
    const Tree& frozen = layer.table.get("frozen");
    return layer.type == "batch_norm" && !(frozen.is(Tree::Kind::boolean) && frozen.boolean());
  };
  return std::ranges::any_of(networks, [&](const NetworkSpec& network) {
    return std::ranges::any_of(network.layers, learns_statistics);
  });
}

DType storage_of(std::string_view precision) {
  if (precision == "bf16") return DType::bf16;
  return precision == "fp16" ? DType::f16 : DType::f32;
}

int64_t read_bytes(Section& section, std::string_view key) {
  return parse_at(section, key, parse_bytes);
}

double read_seconds(Section& section, std::string_view key) {
  return parse_at(section, key, parse_seconds);
}

Tree read_job_file(const Path& file) {
  return parse_toml(read_file(file, input_limit::toml_file_bytes), file);
}

JobSpec load_job(const Path& file, const std::vector<Override>& overrides, const SweepPoint* point,
                 const Tree& recorded) {
  return resolve_job(read_job_file(file), file, overrides, point, recorded);
}

JobSpec load_name_and_resources(const Path& file, const std::vector<Override>& overrides) {
  JobSpec job{.resolved = read_job_file(file)};
  apply_overrides(job.resolved, overrides);
  Section root(job.resolved, "top level");
  job.name = read_header(root, file);
  job.resources = read_resources(root.section("resources"), file.parent_path());
  return job;
}

JobSpec load_job_text(std::string_view text, const Path& source,
                      const std::vector<Override>& overrides) {
  return resolve_job(parse_toml(text, source), source, overrides, nullptr, {});
}

}  // namespace convoy
