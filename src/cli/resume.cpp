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
  if (!is_same_data(earlier.data, data)) {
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

Tree data_stamps(const DatasetInfo& data) {
  return Tree::table({{"data_stamp", file_stamp(data)}, {"data_change_stamp", change_stamp(data)}});
}

std::string fingerprint_to_resume(const CheckpointHeader& earlier, const RunFolder& folder,
                                  Dataset& data) {
  const DatasetInfo& info = data.info();
  const Tree summary = folder.read_summary();
  const std::string stamp = file_stamp(info);
  const bool was_modified = summary.text_or("data_stamp", stamp) != stamp;
  const bool is_untouched = !was_modified && !info.refers_elsewhere &&
                            summary.text_or("data_change_stamp", "") == change_stamp(info) &&
                            has_content_hash(earlier.data);
  if (is_untouched) return earlier.data;

  std::string now =
      fingerprint(data, was_modified ? HashSource::rows : HashSource::stored_if_valid);
  if (!was_modified || covers_all_rows(earlier.data, info) || !is_same_data(earlier.data, now)) {
    return now;
  }
  const std::string doubt = cat(info.name, " was written to or copied since the last start, and",
                                " only 32 of its rows can be compared, which are the same");
  if (!has_content_hash(now)) {
    throw InputError(cat(doubt, ". If others were edited, start a new run with --run-dir; if none",
                         " were, delete \"data_stamp\" from ", folder.path() / "summary.json"));
  }
  log_warning(cat(doubt, ", since convoy 0.1.0 recorded no more. If others were edited, start a",
                  " new run with --run-dir"));
  return now;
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
