#include "convoy/session/train.h"
#include "commands.h"
#include "convoy/base/log.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"
#include "convoy/os/signals.h"
#include "flags.h"
#include "sweeps.h"

namespace convoy::cli {
namespace {

std::string format_scores_line(const char* kind, Tree scores, int64_t step) {
  const double accuracy = scores.real_or("accuracy", -1);
  scores.erase("accuracy");
  return fmt::format("{}: {}{}, on {}, at step {}\n", kind,
                     accuracy < 0 ? "" : fmt::format("accuracy {:.2f}%, ", 100 * accuracy),
                     format_metrics(scores), count_of(scores.at("samples").integer(), "sample"),
                     step);
}

std::string format_train_result(const RunSummary& summary, const Path& folder) {
  const std::string steps = count_of(*summary.step, "step");
  if (summary.state != RunState::done) {
    return fmt::format("paused after {} in {}; the same command resumes\n", steps, folder);
  }
  std::string text =
      fmt::format("trained {} in {}\nweights_hash: {}\n", steps, folder, *summary.weights_hash);
  for (const std::string& key : summary.stored.keys()) {
    const int64_t skipped = key.ends_with("skipped_steps") ? summary.stored.at(key).integer() : 0;
    if (skipped > 0) text += fmt::format("{}: {}, in which fp16 overflowed\n", key, skipped);
  }
  if (const auto& best = summary.best) {
    text += fmt::format("best: {} {} at step {}\n", best->metric, format_metric(best->value),
                        best->step);
  }
  // These are the scores of the checkpoint that other commands use, where the summary has them.
  const bool has_best = !summary.best_eval.keys().empty();
  if (const Tree& eval = has_best ? summary.best_eval : summary.eval; !eval.keys().empty()) {
    text += format_scores_line("eval", eval, has_best ? summary.best->step : *summary.step);
  }
  if (const Tree& test = summary.test; test.has("step")) {
    text += format_scores_line("test", test, test.at("step").integer());
  }
  if (summary.features) {
    text += fmt::format("the distances are in a classifier's features, and {}\n",
                        summary.features->note);
  }
  return text;
}

/// Training goes on, and ends well, without a reader.
void print_if_read(const std::function<void()>& print) {
  try {
    print();
  } catch (const ClosedOutputError&) {
    log_info("nobody reads standard output any more; summary.json has the result");
  }
}

/// Prints each point's result as it comes, and then the sweep's status, which is all of the JSON.
void run_sweep(const Arguments& arguments, Session& session, const TrainOptions& options) {
  const TrainResult result = train_sweep(session, options, [&](const TrainResult& point) {
    if (!session.is_first() || arguments.has("json")) return;
    print_if_read([&] { print_text(format_train_result(point.summary, point.folder) + '\n'); });
  });
  session.status = result.status;
  if (!session.is_first()) return;
  const auto sweep = std::get<SweepStatus>(find_status(result.folder));
  print_if_read([&] { arguments.print(to_tree(sweep), format_sweep(sweep, false)); });
}

void run_train(const Arguments& arguments, Session& session) {
  outlive_closed_pipes();
  session.watchdog.emplace(*session.ranks);
  const TrainOptions options{.job = read_job_options(arguments),
                             .debug_sync = arguments.has("debug-sync"),
                             .pauses_on_signals = true};
  if (is_whole_sweep(options.job)) return run_sweep(arguments, session, options);
  const TrainResult result = train(session, options);
  session.status = result.status;
  if (!session.is_first()) return;
  Tree summary = to_tree(result.summary);
  summary.set("run", result.folder.string());
  print_if_read(
      [&] { arguments.print(summary, format_train_result(result.summary, result.folder)); });
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .operand = "JOB",
          .summary = "Start or resume a job or a sweep, alone or under mpirun",
          .example = "mpirun -np 2 convoy train jobs/fashion.toml --set train.epochs=1",
          .options = job_flags({run_dir_flag(), debug_sync_flag()}),
          .run_on_ranks = run_train};
}

}  // namespace convoy::cli
