#include "convoy/session/script.h"

#include "commands.h"
#include "flags.h"

namespace convoy::cli {
namespace {

void run_script(const Arguments& arguments) {
  const ScriptResult result =
      job_script({.job = read_job_options(arguments), .output = arguments.text_or("output")});
  arguments.print(to_tree(result),
                  result.file ? fmt::format("wrote {}; submit it with: {}\n", *result.file,
                                            shell_line({result.submit_program, *result.file}))
                              : result.script);
}

}  // namespace

Command script_command() {
  return {
      .name = "script",
      .operand = "JOB",
      .summary = "Write a batch script for a job, to pass to qsub or sbatch yourself",
      .example = "convoy script jobs/fashion.toml --site pbspro --ranks 2 -o fashion.sh",
      .options = job_flags(
          {{"output,o", "FILE", "the file to write (default: standard output)"}, run_dir_flag()}),
      .run = run_script};
}

}  // namespace convoy::cli
