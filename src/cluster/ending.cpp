// Why a job ended, and what to change.
#include <algorithm>
#include <fstream>

#include "convoy/cluster/script.h"
#include "records.h"
#include "run_status.h"

namespace convoy {
namespace {

struct KnownEnding {
  std::vector<std::string> signs;  ///< In the scheduler's state or the log, in lower case.
  Ending ending;
};

std::vector<KnownEnding> known_endings() {
  return {{{"out_of_memory", "oom-kill", "oom_kill", "exceeded job memory", "exceeded memory limit",
            "job killed: mem", "job killed: vmem", "job killed: pmem"},
           {"the scheduler killed it for using too much RAM",
            "submit again with a larger --memory, or without one if you gave it"}},
          {{"state: timeout", "due to time limit", "job killed: walltime"},
           {"the scheduler killed it at the walltime, before it could pause",
            "raise --walltime, so that starting, a step, an evaluation and a save fit in it"}},
          {{"node_fail", "due to node failure"}, {"a node failed", ""}},
          {{"state: preempted", "due to preemption"}, {"it was preempted", ""}},
          {{"state: cancelled", " cancelled at "}, {"it was cancelled through the scheduler", ""}}};
}

const char* explain_pause(PauseReason reason) {
  if (reason == PauseReason::cancel) return "it was cancelled, and saved a checkpoint";
  if (reason == PauseReason::interrupt) return "it paused with a checkpoint on Ctrl-C";
  if (reason == PauseReason::terminate) return "it paused with a checkpoint on SIGTERM";
  if (reason == PauseReason::hangup) return "it paused with a checkpoint on SIGHUP";
  if (reason == PauseReason::signal) return "it paused with a checkpoint on SIGUSR1";
  return "it paused with a checkpoint before its walltime";
}

/// convoy's own message, which says what to change.
std::string error_in(const std::string& log) {
  constexpr std::string_view mark = "error: ";
  for (const std::string& line : lines_of(log)) {
    const size_t at = line.find(mark);
    const bool is_ours = at != std::string::npos && has_only(line.substr(0, at), " :.-[]") &&
                         !contains(line.substr(0, at), "slurm") &&
                         !contains(line.substr(0, at), "srun");
    if (is_ours) return line.substr(at + mark.size());
  }
  return "";
}

std::string end_of_file(const Path& path) {
  constexpr std::streamoff most = 64 << 10;
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  file.seekg(std::max<std::streamoff>(0, file.tellg() - most));
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

Ending explain_ending(const Evidence& evidence) {
  const RunSummary& summary = evidence.summary;
  if (summary.state == RunState::done) {
    return {summary.stopped_early ? "it stopped early, as train.patience asks" : "it finished"};
  }
  if (summary.pause_reason) return {explain_pause(*summary.pause_reason)};
  const std::string clues =
      lowercase(fmt::format("state: {}\n{}", evidence.scheduler_state, evidence.log));
  if (summary.state == RunState::cancelled) return {"it was cancelled"};
  for (const KnownEnding& known : known_endings()) {
    const auto is_there = [&](const std::string& sign) { return contains(clues, sign); };
    if (std::ranges::any_of(known.signs, is_there)) return known.ending;
  }
  if (const std::string error = error_in(evidence.log); !error.empty())
    return {fmt::format("it failed: {}", error)};
  if (evidence.log.empty() && summary.error) {
    return {fmt::format("it failed: {}", *summary.error)};
  }
  constexpr int killed = 128;
  if (evidence.status.value_or(0) > killed) {
    return {
        fmt::format("a rank or the launcher was killed by signal {}", *evidence.status - killed),
        *evidence.status == killed + 9 ? "if nobody killed it, the node ran out of RAM" : ""};
  }
  if (evidence.status)
    return {fmt::format("the launcher exited with status {}", *evidence.status), "read the log"};
  if (!summary.state) {
    return {"it ended before training began",
            "read the log, and check the profile's modules and set-up lines"};
  }
  return {"it was killed, and left no message"};
}

std::vector<Path> logs_of(const Path& root, const Task& task) {
  const std::string number = job_number(task.job);
  const bool is_element = task.index > 0;
  // Slurm numbers a plain job as an array's element where the pattern asks for one.
  const std::vector<std::string> own{task.name() + ".log", number + "_4294967294.log"};
  const std::string pbspro = is_element ? fmt::format("{}[{}].", number, task.index) : number + '.';
  const std::string torque =
      is_element ? fmt::format(".o{}-{}", number, task.index) : ".o" + number;
  std::vector<Path> logs;
  for (const Path& file : entries_of(log_folder(root))) {
    const std::string name = file.filename();
    if (is_among(name, own)) {
      logs.insert(logs.begin(), file);
    } else if (name.starts_with(pbspro) || name.ends_with(torque)) {
      logs.push_back(file);
    }
  }
  return logs;
}

std::string end_of_logs(const Path& root, const Task& task) {
  std::string text;
  for (const Path& log : logs_of(root, task)) text += end_of_file(log);
  return text;
}

}  // namespace convoy
