#include "convoy/session/workload.h"

#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/staging.h"
#include "convoy/data/target_survey.h"
#include "convoy/engine/cpu.h"
#include "convoy/eval/evaluation.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/session/model_inputs.h"
#include "convoy/session/sources.h"
#include "convoy/session/trained.h"
#include "run_checks.h"

namespace convoy {
namespace {

constexpr int64_t most_steps = 1'000'000'000;

void check_selection(JobSpec& job, const Graph& graph) {
  const std::string& wanted = job.train.select_by;
  std::vector<std::string> names = Evaluator::metric_names(graph);
  if (wanted.empty() || is_among(wanted, names)) return;
  names.emplace_back("none");
  job.section("train").fail_at("select_by", "this job's evaluations give no '{}'; {}", wanted,
                               suggest(wanted, names));
}

int64_t count_steps(const JobSpec& job, const TrainingData& data) {
  if (data.order.steps_per_epoch() == 0) {
    throw InputError("{}: batch = {} is more than the {} in {}; lower it",
                     job.resolved.at("train").at("batch").origin, job.train.batch,
                     count_of(data.order.rows, "sample"), data.train->info().name);
  }
  const int64_t steps =
      job.train.steps + checked_mul(job.train.epochs, data.order.steps_per_epoch());
  if (steps > most_steps) {
    throw InputError("the job has {} steps, and the limit is {}; lower train.epochs", steps,
                     most_steps);
  }
  return steps;
}

/// Other frameworks normalise pixels from 0 to 255. Their numbers would make all images look alike.
void check_pixel_scale(JobSpec& job, const DatasetInfo& train) {
  if (train.has_only_arrays()) return;
  if (train.files.empty()) return;  // Synthetic data is noise at any scale.
  if (train.pixel_type != DType::u8 && train.pixel_type != DType::u16) return;
  const Section data = job.section("data");
  for (const auto& [key, values, most] :
       {std::tuple{"mean", job.data.mean, 2}, {"std", job.data.std, 10}}) {
    if (std::ranges::max(values) <= most) continue;
    data.fail_at(key, "{} = {}, but {} pixels are scaled to 0..1 first; divide mean and std by {}",
                 key, inline_toml(data.raw(key)), name_of(train.pixel_type),
                 train.pixel_type == DType::u8 ? UINT8_MAX : UINT16_MAX);
  }
}

/// Those of the training data. Throws InputError unless the held-out data was prepared like it.
ModelInputs checked_inputs(const DataSpec& sources, const TrainingData& data) {
  ModelInputs inputs = inputs_of(sources.train, *data.train);
  const auto check = [&](const std::optional<SourceSpec>& source, const Dataset* rows) {
    if (!source || source->parts.empty() || sources.train.parts.empty()) return;
    with_context(source->origin, [&] {
      const ModelInputs held_out = inputs_of(*source, *rows);
      inputs.require_images_in(held_out);
      inputs.require_targets_in(held_out);
    });
  };
  check(sources.eval, data.eval);
  check(sources.test, data.test);
  return inputs;
}

/// A model goes on reading image files as it did when its run began.
std::string record_of(ModelInputs inputs, const std::optional<CheckpointHeader>& resumed) {
  if (resumed && !resumed->inputs.empty()) {
    inputs.legacy_decoding =
        ModelInputs::from_text(resumed->inputs, "the checkpoint").legacy_decoding;
  }
  return inputs.to_text();
}

}  // namespace

Workload::Workload(JobSpec job, const std::optional<CheckpointHeader>& resumed)
    : TrainingJob(std::move(job)) {
  open_data({});
  evaluates_on_test_data_ = check_held_out(job_, resumed ? job_of(*resumed) : Tree());
  std::string inputs = record_of(checked_inputs(job_.data, data_), resumed);
  if (!resumed) check_pixel_scale(job_, data_.train->info());  // A run cannot change them.
  steps_ = count_steps(job_, data_);
  data_.repeats_rows = steps_ > data_.order.steps_per_epoch();
  // A short run logs more often, so that its curves have some twenty points.
  job_.train.log_every = job_.section("train").integer("log_every", positive_count,
                                                       std::clamp<int64_t>(steps_ / 20, 1, 100));
  if (resumed) {
    job_.continue_schedule(job_of(*resumed), resumed->step, steps_);
  } else {
    job_.fix_schedule_steps(steps_);
  }
  job_.resolved.find("train")->set("eval_every", eval_every());
  if (job_.task.features)
    features_ = std::make_unique<FeatureNetwork>(open_features(*job_.task.features));
  Model model = model_of(job_);
  classes_ = model.classes;
  for (const auto& dataset : datasets_) dataset->limit_labels(classes_);
  graph_ = std::move(model.graph);
  graph_.inputs = std::move(inputs);
  check_selection(job_, graph_);
}

std::vector<Path> Workload::data_files() const {
  std::vector<Path> files;
  for (const auto& dataset : datasets_) append(files, dataset->info().files);
  return files;
}

int64_t Workload::staged_bytes() const {
  if (job_.data.stage.is(Tree::Kind::null)) return 0;
  const int64_t stored = size_of_files(data_files());
  int64_t rows = 0;
  for (const auto& dataset : datasets_) {
    if (!dataset->info().files.empty()) rows = checked_add(rows, dataset->info().bytes());
  }
  return rows > stored && !is_written(*data_.train) ? rows : stored;
}

void Workload::read_copies_in(const Path& folder) {
  std::vector<std::string> originals;
  for (const auto& dataset : datasets_) originals.push_back(sampled_fingerprint(*dataset));
  datasets_.clear();
  open_data(folder);
  data_.is_staged = true;
  for (size_t i = 0; i < datasets_.size(); ++i) {
    datasets_[i]->limit_labels(classes_);
    if (sampled_fingerprint(*datasets_[i]) == originals[i]) continue;
    // A link to another file can lead elsewhere from the copy.
    throw InputError(
        "the staged copy of {} holds other rows, as happens when a file refers to others; set "
        "data.stage to false",
        datasets_[i]->info().name);
  }
}

void Workload::open_data(const Path& copies) {
  data_.train = datasets_.emplace_back(open_training_data(job_, copies)).get();
  const auto open = [&](const std::optional<SourceSpec>& source) -> Dataset* {
    if (!source) return nullptr;
    return datasets_.emplace_back(open_held_out(job_, *source, data_.train->info(), copies)).get();
  };
  data_.eval = open(job_.data.eval);
  data_.test = open(job_.data.test);
  data_.order = {.rows = data_.train->info().rows,
                 .row_bytes = data_.train->info().row_bytes(),
                 .slots = job_.train.slots(),
                 .micro_batch = job_.train.micro_batch,
                 .shuffle = job_.data.shuffle,
                 .window_bytes = job_.data.shuffle_window_bytes,
                 .seed = job_.train.seed,
                 .chunk_rows = data_.train->info().chunk_rows};
  if (job_.data.patch) {
    // The patches come shuffled, and an epoch has the steps that it takes to visit every case.
    data_.order.rows = round_up(data_.order.rows, job_.train.batch);
    data_.order.shuffle = false;
    data_.order.is_endless = true;
  }
  data_.memory = job_.resources.data_memory;
}

Model Workload::model_of(JobSpec& job) const {
  DataShape shape = inputs_of(job.data.train, *data_.train).shape(job);
  for (const Dataset* held_out : {data_.eval, data_.test}) {
    if (held_out != nullptr) shape.held_out_rows.push_back(held_out->info().rows);
  }
  // Staging replaces the dataset before its classes are counted.
  shape.count_classes = [this](int64_t classes) { return count_classes(*data_.train, classes); };
  Model model = build_model(job, shape, features_.get());
  for (Variable& variable : model.graph.variables) {
    if (variable.name != target_scaling_variable) continue;
    variable.initialise = [this](std::span<float> values) { fill_target_scaling(values); };
  }
  return model;
}

void Workload::fill_target_scaling(std::span<float> values) const {
  const auto of_sample = [&] {
    return target_scaling_of(
        survey_targets(*data_.train, std::ssize(values) / 2, SurveyExtent::sample));
  };
  std::ranges::copy(target_scaling_.empty() ? of_sample() : target_scaling_, values.begin());
}

Graph Workload::graph_with(const std::function<void(JobSpec&)>& change) const {
  JobSpec job = job_;
  change(job);
  return model_of(job).graph;
}

CpuOverhead Workload::cpu_overhead_of(const Graph& graph) const {
  return convoy::cpu_overhead_of(graph);
}

CpuOverhead cpu_overhead_of(const Graph& graph) {
  std::vector<Command> commands;
  int64_t repeats = 0;
  for (const Program* program : graph.programs()) {
    AbridgedCommands own = abridged_commands(*program, cpu_model());
    std::ranges::move(own.listed, std::back_inserter(commands));
    repeats += own.omitted;
  }
  return cpu_overhead(commands, repeats);
}

}  // namespace convoy
