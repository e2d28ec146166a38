#include "convoy/cluster/scheduler.h"

#include <unistd.h>

#include <algorithm>

#include "convoy/base/error.h"
#include "records.h"

namespace convoy {
namespace {

constexpr double query_seconds = 30;

// qstat's and qdel's exit statuses.
constexpr int pbs_unknown_job = 153;
constexpr int pbs_finished_job = 35;

JobState unanswered(const ProgramResult& result) {
  const std::vector<std::string> lines = lines_of(result.errors);
  return {JobPhase::unknown, lines.empty() ? "it gave no answer" : lines.back()};
}

/// sbatch prints "6;cluster" for a job on another cluster.
std::vector<std::string> slurm_command(std::vector<std::string> command, const Task& task) {
  const size_t semicolon = task.job.find(';');
  if (semicolon != std::string::npos) {
    command.insert(command.begin() + 1, "--clusters=" + task.job.substr(semicolon + 1));
  }
  return command;
}

JobPhase slurm_phase(const std::string& state) {
  if (is_among(state, {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL",
                       "PREEMPTED", "BOOT_FAIL", "DEADLINE", "REVOKED"}))
    return JobPhase::ended;
  const bool waits = is_among(state, {"PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD",
                                      "RESV_DEL_HOLD", "SPECIAL_EXIT"});
  return waits ? JobPhase::waiting : JobPhase::running;
}

/// Of an array's elements, one that runs counts before one that waits, and that before the rest.
void add_element(JobState& whole, const JobState& element) {
  if (whole.phase == JobPhase::running || (whole.is_live() && !element.is_live())) return;
  whole = element;
}

JobState query_slurm(const Task& task) {
  const ProgramResult result = run_program(
      slurm_command({"squeue", "-h", "-t", "all", "-j", task.id(), "-o", "%T|%r"}, task),
      query_seconds, {"SQUEUE_"});
  if (!result.succeeded() && !contains(result.errors, "Invalid job id")) return unanswered(result);
  JobState state{JobPhase::ended};
  for (const std::string& line : lines_of(result.output)) {
    const std::vector<std::string> fields = split(trim(line), '|');
    if (fields.size() != 2) continue;
    const JobPhase phase = slurm_phase(fields[0]);
    const bool has_reason = phase == JobPhase::waiting && fields[1] != "None";
    add_element(state,
                {phase, has_reason ? fmt::format("{} ({})", fields[0], fields[1]) : fields[0]});
  }
  return state;
}

JobState pbs_state(const Tree& record) {
  const std::string letter = record.text_or("job_state", "?");
  if (contains("CFX", letter)) return {JobPhase::ended, "finished"};
  if (letter == "E") return {JobPhase::running, "exiting"};
  if (!contains("QHWT", letter)) return {JobPhase::running, "running"};
  const std::string state = letter == "H" ? "held" : "queued";
  const std::string comment = record.text_or("comment", "");
  return {JobPhase::waiting, comment.empty() ? state : fmt::format("{} ({})", state, comment)};
}

JobState query_pbs(const Task& task) {
  // Torque has no record of an array as a whole.
  const bool lists_elements = task.scheduler == "torque" && contains(task.id(), "[]");
  std::vector<std::string> command{"qstat", "-f", task.id()};
  if (lists_elements) command.insert(command.end() - 1, "-t");
  const ProgramResult result = run_program(command, query_seconds);
  if (result.status == pbs_unknown_job || result.status == pbs_finished_job)
    return {JobPhase::ended};
  if (!result.succeeded()) return unanswered(result);
  JobState state{JobPhase::ended};
  for (const Tree& record : records_of(task, result.output)) add_element(state, pbs_state(record));
  return state;
}

/// Inside a job sbatch would pass on the parent's settings, which can break the child. Those that
/// say how to reach the cluster stay, since squeue and scancel follow them too.
std::vector<std::string> inherited_slurm_settings() {
  std::vector<std::string> found;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    const bool finds_cluster = variable.starts_with("SLURM_CONF") ||
                               variable.starts_with("SLURM_CLUSTERS=") ||
                               variable.starts_with("SLURM_JWT=");
    if (variable.starts_with("SLURM_") && !finds_cluster) found.emplace_back(variable);
  }
  return found;
}

/// sbatch lets these variables override a script's directives. The first three would make it wait
/// for the job, or turn that into an array, or take the errors out of its log.
std::vector<std::string> overriding_sbatch_settings(const std::string& script) {
  std::vector<std::string> found{"SBATCH_WAIT=", "SBATCH_ARRAY_INX=", "SBATCH_ERROR="};
  const std::vector<std::pair<const char*, const char*>> options{
      {"account", "ACCOUNT="},   {"constraint", "CONSTRAINT="}, {"gres", "GRES="},
      {"job-name", "JOB_NAME="}, {"mem", "MEM_PER_"},           {"open-mode", "OPEN_MODE="},
      {"output", "OUTPUT="},     {"partition", "PARTITION="},   {"qos", "QOS="},
      {"signal", "SIGNAL="},     {"time", "TIMELIMIT="}};
  for (const auto& [option, variable] : options) {
    if (contains(script, fmt::format("\n#SBATCH --{}=", option)))
      found.push_back(fmt::format("SBATCH_{}", variable));
  }
  return found;
}

}  // namespace

std::string job_number(const std::string& job) {
  const size_t first = std::min(job.find_first_of("0123456789"), job.size());
  return job.substr(first, job.find_first_not_of("0123456789", first) - first);
}

std::string Task::name() const {
  return index > 0 ? fmt::format("{}_{}", job_number(job), index) : job_number(job);
}

std::string Task::id() const {
  if (scheduler == "slurm") return name();
  return index > 0 ? replace_all(job, "[]", fmt::format("[{}]", index)) : job;
}

bool JobState::is_working() const {
  return phase == JobPhase::running && !is_among(text, {"exiting", "COMPLETING", "STAGE_OUT"});
}

bool JobState::is_stuck() const {
  const std::vector<std::string> signs{
      "PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "PerJob", "PerNode", "QOSMin",
      "MaxMemPerLimit",     "BadConstraints",     "Can Never Run"};
  return phase == JobPhase::waiting &&
         std::ranges::any_of(signs, [&](const std::string& sign) { return contains(text, sign); });
}

JobState query_job(const Task& task) {
  return task.scheduler == "slurm" ? query_slurm(task) : query_pbs(task);
}

std::string cancel_job(const Task& task) {
  const ProgramResult result =
      run_program(task.scheduler == "slurm" ? slurm_command({"scancel", task.id()}, task)
                                            : std::vector<std::string>{"qdel", task.id()},
                  query_seconds, {"SCANCEL_"});
  if (result.succeeded() || query_job(task).phase == JobPhase::ended) return "";
  return fmt::format("could not cancel job {}: {}", task.name(), result.errors);
}

std::string submit_job(const std::vector<std::string>& command) {
  std::vector<std::string> hidden = overriding_sbatch_settings(read_file(command.back()));
  append(hidden, inherited_slurm_settings());
  const ProgramResult result = run_program(command, 300, hidden);
  const std::vector<std::string> lines = lines_of(result.output);
  // Sites' filters print notes of their own first.
  std::string id = lines.empty() ? "" : split(trim(lines.back()), ' ').back();
  if (result.succeeded() && !job_number(id).empty() && has_only(id, "._-[];@")) return id;
  throw Error("{} did not queue the job: {}", command[0],
              trim(result.errors + '\n' + result.output));
}

std::vector<std::string> array_option(const std::string& scheduler, int64_t size,
                                      int64_t max_running) {
  std::string range = fmt::format("1-{}", size);
  if (max_running > 0 && max_running < size) range += fmt::format("%{}", max_running);
  if (scheduler == "slurm") return {"--array=" + range};
  return {scheduler == "torque" ? "-t" : "-J", range};
}

// Slurm ships wrappers named qsub and qstat, so finding those proves nothing.
std::string scheduler_at_hand() {
  const ProgramResult qstat = run_program({"qstat", "--version"}, query_seconds);
  const std::string words = qstat.output + qstat.errors;
  if (contains(words, "pbs_version")) return "pbspro";
  if (lowercase(words).starts_with("version:")) return "torque";
  return run_program({"sinfo", "--version"}, query_seconds).succeeded() ? "slurm" : "";
}

}  // namespace convoy
