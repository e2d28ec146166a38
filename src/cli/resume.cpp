#include "resume.h"

#include "convoy/base/log.h"
#include "convoy/data/fingerprint.h"

namespace convoy::cli {

void keep_schedule(const CheckpointHeader& earlier, const RunFolder& folder, JobSpec& job) {
  const Tree old_job = parse_toml(earlier.job, folder.path());
  job.fix_schedule_steps(old_job.at("optimizer").at("schedule_steps").integer());
}

void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload, const std::string& data) {
  const JobSpec& job = workload.job();
  Words changes = differences_in_result(parse_toml(earlier.job, folder.path()),
                                        parse_toml(job.to_toml(), job.name));
  if (data != earlier.data) {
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

void warn_of_touched_data(const Tree& summary, const DatasetInfo& data) {
  const std::string stamp = file_stamp(data);
  if (data.bytes() <= most_fingerprinted_bytes || summary.text_or("data_stamp", stamp) == stamp)
    return;
  log_warning(
      cat(data.name, " was written to or copied since the last start. It is too large to",
          " compare in full, and the 32 rows that were compared are the same; if others were",
          " edited, start a new run with --run-dir"));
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
