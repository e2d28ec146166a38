#include "convoy/cluster/submission.h"

#include <algorithm>

#include "convoy/base/error.h"
#include "convoy/base/files.h"

namespace convoy {
namespace {

constexpr std::string_view folder_prefix = "submit-";

/// Without the files that are still being written.
std::vector<Tree> records_in(const Path& folder) {
  std::vector<Tree> records;
  for (const Path& file : entries_of(folder)) {
    if (file.extension() == ".json") records.push_back(read_json_file(file));
  }
  return records;
}

/// Empty if it has not been written.
std::string read_note(const Path& file) {
  return is_present(file) ? read_file(file) : "";
}

/// 0 where there is none.
int64_t highest_submission(const Path& root) {
  int64_t highest = 0;
  for (const Path& entry : entries_of(root / "cluster")) {
    const std::string name = entry.filename();
    if (!name.starts_with(folder_prefix)) continue;
    highest = std::max(highest, leading_integer(name.substr(folder_prefix.size())));
  }
  return highest;
}

Path submission_folder(const Path& root, int64_t number) {
  return root / "cluster" / fmt::format("{}{}", folder_prefix, number);
}

std::vector<std::string> usual_dependency(const std::string& scheduler, const std::string& after) {
  if (scheduler == "slurm") return {"--dependency=afterany:{job}"};
  const bool is_array = scheduler == "torque" && contains(after, "[]");
  return {"-W", is_array ? "depend=afteranyarray:{job}" : "depend=afterany:{job}"};
}

}  // namespace

Submission Submission::open(const Path& folder) {
  const Path file = folder / "submission.json";
  const Tree record = parse_json(read_file(file), file);
  require_known_format(record, file, "submission", SubmissionSettings().format_version);
  return {folder, from_tree<SubmissionSettings>(record)};
}

std::optional<Submission> Submission::latest(const Path& root) {
  for (int64_t number = highest_submission(root); number > 0; --number) {
    const Path folder = submission_folder(root, number);
    if (std::filesystem::exists(folder / "submission.json")) return open(folder);
  }
  return std::nullopt;
}

std::vector<Submission> Submission::all(const Path& root) {
  std::vector<Submission> submissions;
  for (int64_t number = 1, last = highest_submission(root); number <= last; ++number) {
    const Path folder = submission_folder(root, number);
    if (std::filesystem::exists(folder / "submission.json")) submissions.push_back(open(folder));
  }
  return submissions;
}

Path Submission::next_folder(const Path& root) {
  return submission_folder(root, highest_submission(root) + 1);
}

void Submission::create() const {
  make_folder(folder_.parent_path());
  if (!std::filesystem::create_directory(folder_)) {
    throw Error("another convoy submit is already submitting {}; see convoy status", root());
  }
  write_json_file(folder_ / "submission.json", to_tree(settings_));
}

Path Submission::run_folder(const std::string& point) const {
  return point.empty() ? root() : root() / point;
}

std::vector<std::string> Submission::submit_command(int64_t size, const std::string& after) const {
  const std::string& scheduler = settings_.scheduler;
  std::vector<std::string> command = settings_.submit_command;
  // PBS Pro refuses an array of one.
  if (size > 1) append(command, array_option(scheduler, size, settings_.max_running));
  if (!after.empty()) {
    const Tree values = Tree::table({{"job", split(after, ';')[0]}});
    for (const std::string& word :
         settings_.dependency.empty() ? usual_dependency(scheduler, after) : settings_.dependency) {
      command.push_back(fill_placeholders(word, values));
    }
  }
  command.push_back(script());
  return command;
}

std::string Submission::queue(int64_t size, const std::string& after) const {
  std::string id = submit_job(submit_command(size, after));
  write_json_file(job_file(id, ".json"), to_tree(QueuedJob{id, size}));
  return id;
}

std::vector<QueuedJob> Submission::jobs() const {
  std::vector<QueuedJob> jobs = transformed(records_in(folder_ / "jobs"), from_tree<QueuedJob>);
  std::ranges::sort(jobs, {},
                    [](const QueuedJob& job) { return leading_integer(job_number(job.id)); });
  return jobs;
}

std::vector<QueuedJob> Submission::jobs_not_begun() const {
  return filtered(jobs(), [&](const QueuedJob& job) { return !has_begun(job.id); });
}

std::vector<QueuedJob> Submission::recent_jobs() const {
  std::vector<QueuedJob> recent;
  for (const QueuedJob& job : jobs()) {
    if (std::filesystem::exists(job_file(job.id, ".trained"))) recent.clear();
    recent.push_back(job);
  }
  return recent;
}

bool Submission::has_begun(const std::string& job) const {
  return std::filesystem::exists(job_file(job, ".begun"));
}

bool Submission::note_begun(const std::string& job) const {
  make_folder(folder_ / "jobs");
  if (!create_exclusively(job_file(job, ".begun"))) return false;
  write_file(folder_ / "current-job", job_number(job));
  return true;
}

std::vector<AttemptRecord> Submission::attempts(const std::string& point) const {
  std::vector<AttemptRecord> attempts;
  for (const Tree& record : records_in(point_folder(point))) {
    if (!record.has("first_step")) continue;
    attempts.push_back(from_tree<AttemptRecord>(record));
    attempts.back().task.scheduler = settings_.scheduler;
  }
  std::ranges::sort(attempts, {}, &AttemptRecord::number);
  return attempts;
}

void Submission::record(const std::string& point, const AttemptRecord& attempt) const {
  write_json_file(point_folder(point) / fmt::format("attempt-{}.json", attempt.number),
                  to_tree(attempt));
  create_exclusively(job_file(attempt.task.job, ".trained"));
}

Path Submission::job_file(const std::string& job, const char* suffix) const {
  return folder_ / "jobs" / (job_number(job) + suffix);
}

Path Submission::point_folder(const std::string& point) const {
  return folder_ / "runs" / (point.empty() ? "run" : point);
}

std::optional<Closure> Submission::closure(const std::string& point) const {
  const Tree record = read_json_file(point_folder(point) / "closed.json");
  return record.has("state") ? std::optional(from_tree<Closure>(record)) : std::nullopt;
}

void Submission::close(const std::string& point, RunState state, const std::string& reason,
                       const std::string& during) const {
  const std::string job = during.empty() ? read_note(folder_ / "current-job") : job_number(during);
  write_json_file(point_folder(point) / "closed.json", to_tree(Closure{state, reason, job}));
}

std::vector<std::string> Submission::open_points(const std::string& during) const {
  return filtered(settings_.points, [&](const std::string& point) {
    const std::optional<Closure> closed = closure(point);
    return !closed || (!during.empty() && closed->job == job_number(during));
  });
}

std::string Submission::submit_failure() const {
  return read_note(folder_ / "submit-failure");
}

void Submission::note_submit_failure(const std::string& message) const {
  write_file(folder_ / "submit-failure", message);
}

}  // namespace convoy
