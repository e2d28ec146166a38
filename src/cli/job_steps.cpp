// The commands that a submitted script runs before and after training.
#include "commands.h"
#include "convoy/base/error.h"
#include "convoy/cluster/chain.h"

namespace convoy::cli {
namespace {

Task require_task(const Submission& submission) {
  std::optional<Task> task = current_task();
  if (!task)
    throw InputError("this is a step of a job that convoy submit queues, and runs only in one");
  task->scheduler = submission.settings().scheduler;
  return *task;
}

void run_job_begin(const Arguments& arguments) {
  const Submission submission = Submission::open(arguments.operand());
  if (const std::optional<Path> run = begin_task(submission, require_task(submission))) {
    print_text(fmt::format("{}\n", *run));
  }
}

void run_job_end(const Arguments& arguments) {
  const Submission submission = Submission::open(arguments.operand());
  end_task(submission, require_task(submission),
           static_cast<int>(arguments.integer("status", 0, 255, 0)));
}

}  // namespace

Command job_begin_command() {
  return {.name = "job-begin",
          .operand = "FOLDER",
          .summary = "Queue a submitted job's successor, and print the run that it is to train",
          .example = "convoy job-begin runs/fashion/cluster/submit-1",
          .run = run_job_begin,
          .is_listed = false};
}

Command job_end_command() {
  return {.name = "job-end",
          .operand = "FOLDER",
          .summary = "Record how a submitted job ended, and cancel successors that are not needed",
          .example = "convoy job-end runs/fashion/cluster/submit-1 --status 75",
          .options = {{"status", "N", "the launcher's exit status"}},
          .run = run_job_end,
          .is_listed = false};
}

}  // namespace convoy::cli
