// The commands that a submitted script runs before and after training.
#include "commands.h"
#include "convoy/session/submit.h"

namespace convoy::cli {
namespace {

void run_job_begin(const Arguments& arguments) {
  if (const auto run = begin_job(arguments.operand())) print_text(fmt::format("{}\n", *run));
}

void run_job_end(const Arguments& arguments) {
  end_job(arguments.operand(), static_cast<int>(arguments.integer("status", 0, 255, 0)));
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
