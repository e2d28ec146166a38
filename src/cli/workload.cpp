#include "workload.h"

namespace convoy::cli {
namespace {

constexpr int64_t most_steps = 1'000'000'000;

std::unique_ptr<Dataset> open_source(const SourceSpec& source, const Path& copies) {
  try {
    if (source.parts.empty())
      return synthetic_dataset(source.synthetic, source.samples, source.classes);
    std::vector<DatasetLocation> parts;
    parts.reserve(source.parts.size());
    for (const PartSpec& part : source.parts) {
      parts.push_back(
          {part.file, part.split, part.inputs, part.labels, part.layout, part.first_label});
    }
    auto dataset = open_datasets(parts, copies);
    if (dataset->info().has_labels) return dataset;
    throw InputError(cat(dataset->info().name, " has no labels to classify by; convert a folder",
                         " with one subfolder per class, or name the file's array as `labels`"));
  } catch (const InputError& error) {
    throw InputError(cat(source.origin, ": ", error.what()));
  }
}

void require_alike(const DatasetInfo& train, const DatasetInfo& other, const std::string& origin) {
  if (other.image_shape != train.image_shape || other.pixel_type != train.pixel_type) {
    throw InputError(cat(origin, ": ", other.name, " holds ", format_shape(other.image_shape), ' ',
                         name_of(other.pixel_type), ", but ", train.name, " holds ",
                         format_shape(train.image_shape), ' ', name_of(train.pixel_type),
                         "; convert both with the same --size and --channels"));
  }
  if (!train.classes.empty() && !other.classes.empty() && train.classes != other.classes) {
    throw InputError(cat(origin, ": ", other.name, " names other classes than ", train.name,
                         ", so their labels do not match; convert them together, as splits"));
  }
}

int64_t count_steps(const JobSpec& job, const TrainingData& data) {
  if (data.order.steps_per_epoch() == 0) {
    throw InputError(cat(job.resolved.at("train").at("batch").origin, ": batch = ", job.train.batch,
                         " is more than the ", count_of(data.order.rows, "sample"), " in ",
                         data.train->info().name, "; lower it"));
  }
  const int64_t steps =
      job.train.steps + checked_mul(job.train.epochs, data.order.steps_per_epoch());
  if (steps > most_steps) {
    throw InputError(cat("the job has ", steps, " steps, and the limit is ", most_steps,
                         "; lower train.epochs"));
  }
  return steps;
}

}  // namespace

Workload::Workload(JobSpec job) : job_(std::move(job)) {
  open_data({});
  steps_ = count_steps(job_, data_);
  job_.fix_schedule_steps(steps_);
  Model model = build_model(job_, data_shape());
  classes_ = model.classes;
  for (const auto& dataset : datasets_) dataset->limit_labels(classes_);
  graph_ = std::move(model.graph);
}

std::vector<Path> Workload::data_files() const {
  std::vector<Path> files;
  for (const auto& dataset : datasets_) {
    files.insert(files.end(), dataset->info().files.begin(), dataset->info().files.end());
  }
  return files;
}

void Workload::read_copies_in(const Path& folder) {
  Words originals;
  for (const auto& dataset : datasets_) originals.push_back(fingerprint(*dataset));
  datasets_.clear();
  open_data(folder);
  for (size_t i = 0; i < datasets_.size(); ++i) {
    datasets_[i]->limit_labels(classes_);
    if (fingerprint(*datasets_[i]) == originals[i]) continue;
    // A link to another file can lead elsewhere from the copy.
    throw InputError(cat("the staged copy of ", datasets_[i]->info().name, " holds other rows, as",
                         " happens when a file refers to others; set data.stage to false"));
  }
}

void Workload::open_data(const Path& copies) {
  data_.train = datasets_.emplace_back(open_source(job_.data.train, copies)).get();
  const auto open_held_out = [&](const std::optional<SourceSpec>& source) -> Dataset* {
    if (!source) return nullptr;
    Dataset* dataset = datasets_.emplace_back(open_source(*source, copies)).get();
    require_alike(data_.train->info(), dataset->info(), source->origin);
    return dataset;
  };
  data_.eval = open_held_out(job_.data.eval);
  data_.test = open_held_out(job_.data.test);
  data_.order = {.rows = data_.train->info().rows,
                 .row_bytes = data_.train->info().image_bytes(),
                 .slots = job_.train.slots(),
                 .micro_batch = job_.train.micro_batch,
                 .shuffle = job_.data.shuffle,
                 .window_bytes = job_.data.shuffle_window_bytes,
                 .seed = job_.train.seed,
                 .chunk_rows = data_.train->info().chunk_rows};
  data_.memory = job_.resources.data_memory;
}

DataShape Workload::data_shape() const {
  const DatasetInfo& info = data_.train->info();
  return {info.image_shape, info.pixel_type,
          std::max<int64_t>(job_.data.train.classes, std::ssize(info.classes))};
}

int64_t Workload::eval_every() const {
  return job_.train.eval_every > 0 ? job_.train.eval_every : data_.order.steps_per_epoch();
}

Graph Workload::graph_with(int64_t micro_batch) const {
  JobSpec job = job_;
  job.train.micro_batch = micro_batch;
  return build_model(job, data_shape()).graph;
}

Work Workload::work() const {
  Work work = work_of(graph_);
  if (job_.train.tf32) work.signature += "-tf32";
  return work;
}

Remainder Workload::remainder_after(int64_t step) const {
  const auto rows = [](const Dataset* data) { return data != nullptr ? data->info().rows : 0; };
  const TrainSpec& train = job_.train;
  const int64_t steps = steps_ - step;
  const int64_t evaluations = std::max<int64_t>(ceil_div(steps, eval_every()), 1);
  return {.steps = steps,
          .eval_samples = checked_mul(evaluations, rows(data_.eval)) + rows(data_.test),
          .saves = (train.checkpoint_steps > 0 ? ceil_div(steps, train.checkpoint_steps) : 1) +
                   (train.select_by.empty() ? 0 : evaluations),
          .seconds_between_saves = train.checkpoint_seconds};
}

}  // namespace convoy::cli
