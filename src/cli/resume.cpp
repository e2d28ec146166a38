#include "resume.h"

#include "convoy/base/log.h"

namespace convoy::cli {

void keep_schedule(const CheckpointHeader& earlier, const RunFolder& folder, JobSpec& job) {
  const Tree old_job = parse_toml(earlier.job, folder.path());
  job.fix_schedule_steps(old_job.at("optimizer").at("schedule_steps").integer());
}

void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload) {
  const JobSpec& job = workload.job();
  Words changes = differences_in_result(parse_toml(earlier.job, folder.path()),
                                        parse_toml(job.to_toml(), job.name));
  if (const std::string data = fingerprint(*workload.data().train); data != earlier.data) {
    changes.push_back(cat("the training data was ", earlier.data, " and is now ", data));
  }
  if (!changes.empty()) {
    throw InputError(cat(folder.path(), " holds a run of another job; give this one its own folder",
                         " with --run-dir, or undo the changes:\n  ", join(changes, "\n  ")));
  }
  if (earlier.step > workload.steps()) {
    throw InputError(cat(folder.path(), " is already at step ", earlier.step, ", past this job's ",
                         workload.steps(), "; give this one its own folder with --run-dir"));
  }
}

void warn_of_short_schedule(const Workload& workload) {
  for (const NetworkSpec& network : workload.job().networks) {
    const OptimizerSpec& optimizer = network.optimizer;
    if (optimizer.schedule != "cosine" || optimizer.schedule_steps >= workload.steps()) continue;
    return log_warning(cat("the cosine schedule ends at step ", optimizer.schedule_steps, " of ",
                           workload.steps(), ", and the learning rate then stays at ",
                           optimizer.eta_min,
                           "; for a longer schedule, start a new run with --run-dir"));
  }
}

}  // namespace convoy::cli
