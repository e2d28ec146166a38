#include <algorithm>
#include <climits>

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/job/tables.h"

namespace convoy {
namespace {

constexpr int64_t job_format_version = 1;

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
    section.fail_at(key, "{}: {}", key, error.what());
  }
}

/// The largest divisor of the batch up to 32. Where that is too small for the job's batch norm or
/// its modules, it is the next larger divisor, which may be the whole batch.
int64_t default_micro_batch(int64_t batch, const JobSpec& job) {
  const Range allowed = job.micro_batches();
  int64_t size = std::max<int64_t>(std::min<int64_t>({batch, 32, allowed.end - 1}), 1);
  while (batch % size != 0) --size;
  const int64_t least =
      std::max(allowed.begin, job.trains_batch_norm() ? least_batch_norm_samples : 1);
  if (size >= std::min(batch, least)) return size;
  int64_t larger = std::max(size + 1, std::min(allowed.begin, batch));
  while (batch % larger != 0) ++larger;
  return larger < allowed.end ? larger : size;
}

/// An export fixes the size of the batch, or bounds it.
void check_micro_batch(Section& train, const ModuleSpec& module, const TrainSpec& spec) {
  const Range allowed = module.micro_batches;
  if (spec.micro_batch >= allowed.begin && spec.micro_batch < allowed.end) return;
  const char* key = "micro_batch";
  const std::string found =
      fmt::format("batch = {} is cut into micro-batches of {}", spec.batch, spec.micro_batch);
  if (allowed.size() == 1) {
    train.fail_at(key,
                  "{0}, but {1} was exported for just {2}; set micro_batch = {3}, with a batch "
                  "that is a multiple of it, or save the module with convoy.save_module, which "
                  "leaves the size open unless forward() takes it as a Python number, as len(x) "
                  "does where x.shape[0] does not",
                  found, module.file, count_of(allowed.begin, "sample"), allowed.begin);
  }
  const bool is_small = spec.micro_batch < allowed.begin;
  train.fail_at(key, "{}, but {} takes at {} {}; set micro_batch to such a divisor of the batch",
                found, module.file, is_small ? "least" : "most",
                count_of(is_small ? allowed.begin : allowed.end - 1, "sample"));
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
    train.fail_at("micro_batch",
                  "micro_batch = {} does not divide batch = {}; use a divisor, such as {}",
                  spec.micro_batch, spec.batch, default_micro_batch(spec.batch, job));
  }
  for (const NetworkSpec& network : job.networks) {
    if (network.module) check_micro_batch(train, *network.module, spec);
  }
}

/// Which metrics there are shows only once the model is built, and whether the default applies once
/// the data is open. So the default is not written down here.
void read_selection(Section& train, const JobSpec& job, TrainSpec& spec) {
  const bool has_eval = job.data.eval.has_value();
  if (has_eval) spec.select_by = job.task.default_metric;
  if (train.has("select_by")) spec.select_by = lowercase(train.text("select_by"));
  if (spec.select_by == "none") spec.select_by.clear();
  if (train.has("patience")) spec.patience = train.integer("patience", positive_count);
  if (!has_eval && (spec.patience > 0 || !spec.select_by.empty())) {
    const char* key = spec.patience > 0 ? "patience" : "select_by";
    train.fail_at(key, "'{}' needs data to evaluate on; add eval under [data]", key);
  }
  if (spec.patience > 0 && spec.select_by.empty()) {
    train.fail_at("patience", "'patience' needs a metric; set select_by to one, such as loss");
  }
}

}  // namespace

TrainSpec read_train(Section train, const JobSpec& job, const Path& folder) {
  train.allow(keys_by_table().at("train"));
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
  if (train.has("copy_frozen")) spec.copy_frozen = train.flag("copy_frozen", true);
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
  resources.allow(keys_by_table().at("resources"));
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
                 "the job file has format {}, but this convoy reads up to {}; use a newer convoy",
                 version, job_format_version);
  }
  root.allow({"format_version", "name", "data", "task", "networks", "blocks", "optimizer", "train",
              "resources", "sweep"});
  std::string name = root.text("name", file.stem().string());
  if (name.empty() || name == "." || name == ".." || contains(name, "/") ||
      name.size() > NAME_MAX) {
    root.fail_at("name", "'{}' cannot name a run folder; use a plain name", name);
  }
  return name;
}

bool JobSpec::trains_batch_norm() const {
  return std::ranges::any_of(networks, &NetworkSpec::trains_batch_norm);
}

bool JobSpec::has_module() const {
  return std::ranges::any_of(networks,
                             [](const NetworkSpec& network) { return network.module.has_value(); });
}

Range JobSpec::micro_batches() const {
  Range allowed{1, INT64_MAX};
  for (const NetworkSpec& network : networks) {
    if (network.module) allowed = intersect(allowed, network.module->micro_batches);
  }
  return allowed;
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

}  // namespace convoy
