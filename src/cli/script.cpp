#include <fstream>

#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/session/submit_plan.h"
#include "job_flags.h"

namespace convoy::cli {
namespace {

void check_one_job_is_enough(const SubmitPlan& order) {
  if (order.forecast.jobs > 1) {
    log_warning(
        "the run may need {} jobs of this walltime; submit the script again after each, or let "
        "convoy submit do that",
        order.forecast.jobs);
  }
  const int64_t cap = order.most_queued();
  if (cap > 0 && std::ssize(order.runs) > cap) {
    throw InputError(
        "one script would queue all {} points, but max_queued is {}; use convoy submit, which "
        "queues them in turns",
        order.runs.size(), cap);
  }
}

/// A mistyped -o must not cost a job file or a dataset.
void require_replaceable(const Path& output) {
  std::ifstream file(output);
  if (!std::filesystem::is_regular_file(output) || file.peek() == EOF) return;
  if (file.get() == '#' && file.get() == '!') return;
  throw InputError("{} exists and is not a script; choose another name", output);
}

void run_script(const Arguments& arguments) {
  const SubmitPlan order = make_submit_plan(read_job_options(arguments), Purpose::script);
  check_one_job_is_enough(order);
  ScriptSpec spec = order.script_spec(ScriptSpec::Kind::plain);
  spec.folder = order.folder_by_content("script");
  const std::string script = make_script(spec, order.site);
  const bool has_output = arguments.has("output");
  if (has_output) require_replaceable(arguments.text("output"));
  order.write(spec.folder, script);
  log_info("it asks for {}; the run should take {}, {}", describe_request(spec.request),
           format_seconds(order.forecast.seconds), describe_basis(order.forecast));

  Tree result = Tree::table(
      {{"run", order.root.string()}, {"request", request_tree(spec.request)}, {"script", script}});
  if (!has_output) return arguments.print(result, script);
  const Path output = arguments.text("output");
  write_file(output, script);
  std::filesystem::permissions(output, std::filesystem::perms::owner_exec,
                               std::filesystem::perm_options::add);
  result.set("file", output.string());
  arguments.print(result, fmt::format("wrote {}; submit it with: {}\n", output,
                                      shell_line({order.site.submit_command[0], output})));
}

}  // namespace

Command script_command() {
  return {
      .name = "script",
      .operand = "JOB",
      .summary = "Write a script that plain qsub or sbatch takes",
      .example = "convoy script jobs/fashion.toml --site pbspro --ranks 2 -o fashion.sh",
      .options = job_flags(
          {{"output,o", "FILE", "the file to write (default: standard output)"}, run_dir_flag()}),
      .run = run_script};
}

}  // namespace convoy::cli
