#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/runtime/checkpoint.h"
#include "setup.h"

namespace convoy::cli {
namespace {

/// The newest checkpoint's step, or 0. The first rank looks, since others' listings may lag.
int64_t find_resume_step(const RunFolder& folder, Communicator& ranks) {
  int64_t step = 0;
  if (ranks.rank() == 0) {
    const std::vector<int64_t> steps = folder.checkpoint_steps();
    if (!steps.empty()) step = steps.back();
  }
  ranks.broadcast(&step, sizeof step);
  return step;
}

void require_same_job(const CheckpointHeader& earlier, const JobSpec& job, const std::string& data,
                      const RunFolder& folder) {
  std::vector<std::string> changes = differences_in_result(parse_toml(earlier.job, folder.path()),
                                                           parse_toml(job.to_toml(), job.name));
  if (data != earlier.data)
    changes.push_back(cat("the training data was ", earlier.data, " and is now ", data));
  if (changes.empty()) return;
  throw InputError(cat(folder.path(), " holds a run of another job; give this one its own folder",
                       " with --run-dir, or undo the changes:\n  ", join(changes, "\n  ")));
}

void check_length(const JobSpec& job, Range steps, const RunFolder& folder) {
  if (steps.begin > steps.end) {
    throw InputError(cat(folder.path(), " is already at step ", steps.begin, ", past this job's ",
                         steps.end, "; give this one its own folder with --run-dir"));
  }
  if (job.optimizer.schedule == "cosine" && job.optimizer.schedule_steps < steps.end) {
    log_warning(cat("the cosine schedule ends at step ", job.optimizer.schedule_steps, " of ",
                    steps.end, ", and the learning rate then stays at ", job.optimizer.eta_min,
                    "; for a longer schedule, start a new run with --run-dir"));
  }
}

std::string format_train_result(const Tree& summary, const Path& folder) {
  std::string text = cat("trained ", count_of(summary.at("step").integer(), "step"), " in ", folder,
                         "\nweights_hash: ", summary.at("weights_hash").text(), '\n');
  for (const char* kind : {"eval", "test"}) {
    const Tree* scores = summary.find(kind);
    if (scores == nullptr) continue;
    text += cat(kind, ": accuracy ", format_fixed(100 * scores->at("accuracy").real(), 2),
                "%, loss ", format_fixed(scores->at("loss").real(), 4), ", on ",
                count_of(scores->at("samples").integer(), "sample"), '\n');
  }
  return text;
}

void run_train(const Arguments& arguments, Launch& launch) {
  JobSpec job = load_job(arguments);
  const Tree facts = start_device(job, arguments, launch);
  RunFolder& folder = launch.folder.emplace(
      arguments.has("run-dir") ? Path(arguments.text("run-dir")) : Path("runs") / job.name);
  const int64_t first_step = find_resume_step(folder, *launch.ranks);
  std::optional<CheckpointHeader> earlier;
  if (first_step > 0) {
    earlier = read_checkpoint_header(folder.checkpoint_path(first_step));
    // The schedule keeps the length that it was given at the first start.
    const Tree old_job = parse_toml(earlier->job, folder.path());
    job.fix_schedule_steps(old_job.at("optimizer").at("schedule_steps").integer());
  }

  const Setup setup(job, launch);
  const Range steps{first_step, setup.steps()};
  const std::string data = setup.rank().is_first() ? fingerprint(*setup.data().train) : "";
  if (earlier && setup.rank().is_first()) require_same_job(*earlier, job, data, folder);
  check_length(job, steps, folder);

  const TrainSpec& spec = job.train;
  train(setup.rank(), setup.data(),
        {.job = job.to_toml(),
         .data = data,
         .steps = steps,
         .init = spec.init,
         .log_every = spec.log_every,
         .eval_every = spec.eval_every > 0 ? spec.eval_every : setup.data().order.steps_per_epoch(),
         .checkpoint_steps = spec.checkpoint_steps,
         .checkpoint_seconds = spec.checkpoint_seconds,
         .keep_checkpoints = spec.keep_checkpoints,
         .facts = facts},
        folder);
  if (setup.rank().is_first()) {
    arguments.print(folder.summary(), format_train_result(folder.summary(), folder.path()));
  }
}

}  // namespace

Command train_command() {
  Command command{.name = "train",
                  .operand = "JOB",
                  .summary = "Start or resume a job, alone or under mpirun",
                  .example = "mpirun -np 2 convoy train jobs/fashion.toml --set train.epochs=1",
                  .options = job_options(),
                  .run_on_ranks = run_train};
  command.options.insert(command.options.begin(),
                         {"run-dir", "DIR", "the run folder (default: runs/<job name>)"});
  return command;
}

}  // namespace convoy::cli
