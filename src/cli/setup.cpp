#include "setup.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/model/model.h"
#include "devices.h"

namespace convoy::cli {
namespace {

constexpr int64_t most_steps = 1'000'000'000;

std::vector<Option> resource_options() {
  return {{"device", "NAME", "auto, cpu or cuda"},
          {"transport", "NAME", "between GPUs: nccl (the default), or mpi through the host"},
          {"threads", "N", "threads per rank (default: its share of the cores)"},
          {"data-memory", "SIZE", "the most RAM that a rank may hold data in"},
          {"ranks", "N", "warn unless launched on this many ranks"},
          {"nodes", "N", "for a scheduler; only recorded"},
          {"memory", "SIZE", "for a scheduler; only recorded"},
          {"gpu-memory", "SIZE", "for a scheduler; only recorded"},
          {"gpu-type", "NAME", "for a scheduler; only recorded"},
          {"walltime", "TIME", "for a scheduler; only recorded"},
          {"site", "NAME", "for a scheduler; only recorded"}};
}

std::unique_ptr<Dataset> open_source(const SourceSpec& source) {
  try {
    if (source.file.empty())
      return synthetic_dataset(source.synthetic, source.samples, source.classes);
    auto dataset =
        open_dataset({source.file, source.split, source.inputs, source.labels, source.layout});
    if (dataset->info().has_labels) return dataset;
    throw InputError(cat(dataset->info().name, " has no labels to classify by; convert a folder",
                         " with one subfolder per class"));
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

std::vector<Option> job_options() {
  std::vector<Option> options = resource_options();
  options.insert(options.begin(),
                 {"set", "KEY=VALUE", "override a key, as in train.epochs=5; repeatable", true});
  options.push_back(
      {"debug-sync", "", "wait for the GPU after each op, so that a fault names its layer"});
  return options;
}

JobSpec load_job(const Arguments& arguments) {
  std::vector<Override> overrides;
  for (const std::string& setting : arguments.all("set")) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) {
      throw InputError(cat("--set ", setting, ": expected KEY=VALUE, as in train.epochs=5"));
    }
    overrides.push_back({std::string(trim(setting.substr(0, equals))),
                         std::string(trim(setting.substr(equals + 1))), "--set " + setting});
  }
  for (const Option& option : resource_options()) {
    if (!arguments.has(option.name)) continue;
    std::string key = "resources." + option.name;
    std::ranges::replace(key, '-', '_');
    const std::string& value = arguments.text(option.name);
    // As a JSON string a name stays text, even one like 2080.
    overrides.push_back(
        {key, option.value == "NAME" ? to_json(value) : value, cat("--", option.name, ' ', value)});
  }
  return convoy::load_job(arguments.operand(), overrides);
}

Tree start_device(const JobSpec& job, const Arguments& arguments, Launch& launch) {
  return start_device({job.resources, job.train.tf32, arguments.has("debug-sync")}, launch);
}

Setup::Setup(JobSpec& job, Launch& launch) {
  open_data(job);
  steps_ = count_steps(job, data_);
  job.fix_schedule_steps(steps_);

  const DatasetInfo& info = data_.train->info();
  const int64_t classes = std::max<int64_t>(job.data.train.classes, std::ssize(info.classes));
  Model model = build_model(job, {info.image_shape, info.pixel_type, classes});
  for (const auto& dataset : datasets_) dataset->limit_labels(model.classes);
  graph_ = std::move(model.graph);

  Communicator& ranks = *launch.ranks;
  Engine& engine = *launch.engine;
  plan_ = make_plan(graph_, engine.model(), {ranks.rank(), ranks.size(), engine.stream_count()});
  log_info(cat("job ", job.name, ": ", graph_.parameter_count(), " parameters, ", info.rows,
               " samples of ", format_shape(info.image_shape), ", batch ", job.train.batch, " in ",
               count_of(graph_.slots, "slot"), " of ", graph_.micro_batch));
  if (ranks.size() > graph_.slots) {
    log_warning(cat(ranks.size() - graph_.slots, " of the ", ranks.size(),
                    " ranks have no gradients", " to compute, since a batch has only ",
                    count_of(graph_.slots, "slot"), "; use fewer ranks or a smaller micro_batch"));
  }
  check_memory(job.resources, engine.model());
  rank_.emplace(graph_, plan_, engine, ranks, *launch.transport);
}

void Setup::open_data(const JobSpec& job) {
  data_.train = datasets_.emplace_back(open_source(job.data.train)).get();
  const auto open_held_out = [&](const std::optional<SourceSpec>& source) -> Dataset* {
    if (!source) return nullptr;
    Dataset* dataset = datasets_.emplace_back(open_source(*source)).get();
    require_alike(data_.train->info(), dataset->info(), source->origin);
    return dataset;
  };
  data_.eval = open_held_out(job.data.eval);
  data_.test = open_held_out(job.data.test);
  data_.order = {.rows = data_.train->info().rows,
                 .row_bytes = data_.train->info().image_bytes(),
                 .slots = job.train.slots(),
                 .micro_batch = job.train.micro_batch,
                 .shuffle = job.data.shuffle,
                 .window_bytes = job.data.shuffle_window_bytes,
                 .seed = job.train.seed};
}

void Setup::check_memory(const ResourceSpec& resources, const DeviceModel& device) const {
  const int64_t data_bytes = Loader::bytes_needed(data_.order, plan_.slots.size());
  log_info(cat("memory per rank: ", format_bytes(plan_.device_bytes()), " on the ", device.name,
               " device, ", format_bytes(data_bytes), " of RAM for data"));
  if (resources.data_memory != 0 && data_bytes > resources.data_memory) {
    throw Error(cat("the shuffle window and prefetching need ", format_bytes(data_bytes),
                    " a rank, but data_memory is ", format_bytes(resources.data_memory),
                    "; raise it, use more ranks, or lower data.shuffle_window (which changes the",
                    " sample order)"),
                ExitStatus::does_not_fit);
  }
}

}  // namespace convoy::cli
