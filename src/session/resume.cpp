#include <algorithm>
#include <array>
#include <set>

#include "causality_check.h"
#include "convoy/base/log.h"
#include "convoy/base/subprocess.h"
#include "convoy/data/fingerprint.h"
#include "convoy/session/sources.h"
#include "convoy/weights/frozen_base.h"
#include "convoy/weights/huggingface.h"
#include "convoy/weights/weight_file.h"
#include "run_checks.h"

namespace convoy {
namespace {

/// The rate falls with each step, and the engines take denormal numbers for 0.
void require_rate_above_zero(const OptimizerSpec& optimizer, int64_t steps) {
  const auto is_zero = [&](int64_t step) {
    return learning_rate(optimizer, step) < std::numeric_limits<float>::min();
  };
  if (!is_zero(steps - 1)) return;
  int64_t first = optimizer.warmup_steps;
  while (first < steps && !is_zero(first)) first += optimizer.step_size;
  throw InputError(
      "the step schedule takes the learning rate to 0 after step {} of {}; shorten the run, or "
      "start a new one with a larger optimizer.step_size or optimizer.gamma",
      first, steps);
}

std::set<std::string> notes_on_annealing(const OptimizerSpec& optimizer, int64_t step,
                                         int64_t steps) {
  std::set<std::string> notes;
  const int64_t end = optimizer.schedule_steps;
  if (!optimizer.restarts.empty() && step < end) {
    notes.insert(fmt::format(
        "the {0} schedule starts again at lr = {1} after step {2}, and falls to {3} at "
        "step {4}; for one {0} over all steps, start a new run with --run-dir",
        optimizer.schedule, optimizer.lr, optimizer.restarts.back(), optimizer.eta_min, end));
  }
  if (end < steps) {
    notes.insert(fmt::format(
        "the {} schedule ends at step {} of {}, and then {}{}", optimizer.schedule, end, steps,
        optimizer.eta_min > 0 ? fmt::format("stays at eta_min = {}", optimizer.eta_min)
                              : fmt::format("repeats from lr = {}", optimizer.lr),
        step <= end ? "; remove optimizer.schedule_steps to make it end with the run" : ""));
  }
  return notes;
}

}  // namespace

Tree job_of(const CheckpointHeader& checkpoint) {
  return parse_toml(checkpoint.job,
                    fmt::format("the job in the checkpoint of step {}", checkpoint.step));
}

std::optional<CheckpointHeader> newest_header(const RunFolder& folder) {
  try {
    if (folder.newest_step() == 0) return std::nullopt;
    return read_checkpoint_header(folder.checkpoint_path(folder.newest_step()));
  } catch (const InputError&) {
    return newest_sound_checkpoint(folder);
  }
}

namespace {

/// Whether `before` still holds weights, and other ones than `now`. A model and one that was tuned
/// from it have the same frozen matrices.
bool holds_other_weights(const Path& before, const Path& now) {
  try {
    return is_present(before) &&
           WeightFile(before).content_hash() != WeightFile(now).content_hash();
  } catch (const InputError&) {
    return false;  // A move has left only a part behind.
  }
}

}  // namespace

bool follow_moved_init(Tree& recorded, const JobSpec& job, const CheckpointHeader& checkpoint) {
  const Path before = recorded.get("train").text_or("init", "");
  const std::string now = job.resolved.at("train").text_or("init", "");
  if (before.empty() || now.empty() || before == now) return false;
  // Equal frozen weights are not enough, since all of a run's checkpoints have those.
  const bool may_have_moved =
      is_huggingface_folder(job.train.init)
          ? before.extension() != ".h5"
          : before.filename() == Path(now).filename() && !is_present(before);
  if (!may_have_moved || !holds_base_of(job.train.init, checkpoint)) return false;
  if (holds_other_weights(before, job.train.init)) return false;
  recorded.find("train")->set("init", now);
  return true;
}

void link_moved_init(const CheckpointHeader& earlier, const RunFolder& folder, const JobSpec& job) {
  if (job_of(earlier).at("train").text_or("init", "") ==
      job.resolved.at("train").text_or("init", ""))
    return;
  link_base(job.train.init, earlier, folder.checkpoint_path(earlier.step));
}

void require_same_job(const CheckpointHeader& earlier, const RunFolder& folder,
                      const Workload& workload, const std::string& data) {
  Tree recorded = job_of(earlier);
  const bool has_moved = follow_moved_init(recorded, workload.job(), earlier);
  std::vector<std::string> changes = differences_from_record(recorded, workload.job());
  append(changes, differences_in_schedule(recorded, workload.job(), earlier.step));
  if (!is_same_data(earlier.data, data)) {
    changes.push_back(fmt::format("the training data was {} and is now {}", earlier.data, data));
  }
  if (!changes.empty()) {
    const auto is_of_module = [](const std::string& line) { return contains(line, "_hash was "); };
    const std::string hint =
        std::ranges::none_of(changes, is_of_module)
            ? ""
            : fmt::format(
                  "\nThe module's file has changed. To go on with the run's own copy, give "
                  "its own job: {}",
                  shell_line(
                      {"convoy", "train", folder.path() / "job.toml", "--run-dir", folder.path()}));
    throw InputError(
        "{} holds a run of another job; give this one its own folder with --run-dir, or undo the "
        "changes:\n  {}{}",
        folder.path(), join_first(changes, "\n  "), hint);
  }
  if (earlier.step > workload.steps()) {
    throw InputError(
        "{} is already at step {}, past this job's {}; give this one its own folder with --run-dir",
        folder.path(), earlier.step, workload.steps());
  }
  if (!earlier.base.empty() && !has_moved) find_base(earlier, folder.checkpoint_path(earlier.step));
}

void check_new_run(const Workload& workload) {
  const TrainingData& data = workload.data();
  // A job may be submitted before its data is complete. Training refuses that.
  const auto can_read = [](Dataset* rows) { return rows == nullptr || is_written(*rows); };
  if (std::ranges::all_of(std::array{data.train, data.test}, can_read)) {
    require_full_range(workload.job(), *data.train);
    refuse_copy_as_test(workload.job().data, data);
  }
  check_targets(workload);
  check_init(workload);
  require_causal_module(workload);
}

std::string fingerprint_to_resume(const CheckpointHeader& earlier, const RunFolder& folder,
                                  Dataset& data) {
  const DatasetInfo& info = data.info();
  const RunSummary summary = folder.read_summary();
  const std::string stamp = file_stamp(info);
  const bool was_modified = summary.data_stamp.value_or(stamp) != stamp;
  const bool is_untouched = !was_modified && !info.refers_elsewhere &&
                            summary.data_change_stamp == change_stamp(info) &&
                            has_content_hash(earlier.data);
  if (is_untouched) return earlier.data;

  std::string now =
      fingerprint(data, was_modified ? HashSource::rows : HashSource::stored_if_valid);
  if (!was_modified || covers_all_rows(earlier.data, info) || !is_same_data(earlier.data, now)) {
    return now;
  }
  const std::string doubt = fmt::format(
      "{} was written to or copied since the last start, and only 32 of its rows can be compared, "
      "which are the same",
      info.name);
  if (!has_content_hash(now)) {
    throw InputError(
        "{}. If others were edited, start a new run with --run-dir; if none were, delete "
        "\"data_stamp\" from {}",
        doubt, folder.path() / "summary.json");
  }
  log_warning(
      "{}, since convoy 0.1.0 recorded no more. If others were edited, start a new run with "
      "--run-dir",
      doubt);
  return now;
}

void check_schedule(const Workload& workload, int64_t step) {
  std::set<std::string> notes;  // Networks often share their schedule.
  for (const NetworkSpec& network : workload.job().networks) {
    const OptimizerSpec& optimizer = network.optimizer;
    if (step >= workload.steps() || optimizer.lr == 0) continue;
    if (optimizer.schedule == "step") require_rate_above_zero(optimizer, workload.steps());
    if (optimizer.anneals()) notes.merge(notes_on_annealing(optimizer, step, workload.steps()));
  }
  for (const std::string& note : notes) log_info(note);
}

}  // namespace convoy
