#include <cmath>
#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/exec/metrics.h"
#include "convoy/session/evaluate_folds.h"
#include "convoy/session/session.h"
#include "flags.h"
#include "sweeps.h"

namespace convoy::cli {
namespace {

/// A row for each class or target, under the `heading` of their names. Empty if there are none.
std::string format_class_metrics(const Tree& classes, const char* heading) {
  if (classes.items().empty()) return "";
  const std::vector<std::string>& keys = classes.items().at(0).keys();
  Rows rows{keys};
  rows[0][0] = heading;
  for (const Tree& metrics : classes.items()) {
    std::vector<std::string>& row = rows.emplace_back();
    for (const Tree& value : metrics.items()) {
      if (value.is(Tree::Kind::real)) {
        row.push_back(std::isnan(value.real()) ? "-" : format_metric(value.real()));
      } else {
        row.push_back(value.is(Tree::Kind::text) ? printable(value.text())
                                                 : fmt::to_string(value.integer()));
      }
    }
  }
  return '\n' + format_table(rows, 'l' + std::string(keys.size() - 1, 'r'));
}

std::string format_evaluation(const EvaluateResult& result) {
  return fmt::format(
      "{}{}, on {} of {}{}\n{}\n{}", result.weights.file, step_phrase(result.weights),
      count_of(result.metrics.at("samples").integer(), "sample"), result.data,
      result.is_training_data ? ", which it was trained on" : "", format_metrics(result.metrics),
      format_class_metrics(result.details.get("classes"), "class") +
          format_class_metrics(result.details.get("targets"), "target"));
}

void run_eval_of_folds(const Arguments& arguments, Session& session,
                       const EvaluateOptions& options) {
  const FoldsResult result = evaluate_folds(session, options);
  if (!session.is_first()) return;
  std::vector<std::string> parts = transformed(result.folds, format_evaluation);
  parts.push_back(format_spreads("over folds", result.spreads, std::ssize(result.folds)));
  arguments.print(to_tree(result), join(parts, "\n"));
}

void run_eval(const Arguments& arguments, Session& session) {
  const EvaluateOptions options{.model = read_model_options(arguments, arguments.operand()),
                                .device = read_device_options(arguments),
                                .data = arguments.text_or("data")};
  if (is_sweep_over_folds(options.model.source))
    return run_eval_of_folds(arguments, session, options);
  const EvaluateResult result = evaluate(session, options);
  if (session.is_first()) arguments.print(to_tree(result), format_evaluation(result));
}

}  // namespace

Command eval_command() {
  return {
      .name = "eval",
      .operand = "MODEL",
      .summary = "Score a run, a sweep, a checkpoint or an export on a dataset, also under mpirun",
      .example = "convoy eval runs/fashion --data datasets/fashion.h5:test",
      .options = device_flags(
          model_flags({{"data", "FILE:SPLIT",
                        "what to score (default: the job's eval data, else its test data)"}})),
      .run_on_ranks = run_eval};
}

}  // namespace convoy::cli
