#include <algorithm>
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

std::string format_cell(double value) {
  return std::isnan(value) ? "-" : format_metric(value);
}

/// The worst cases, with the Dice of the first few classes. Empty if there are none.
std::string format_cases(const Tree& details) {
  constexpr size_t most_cases = 10;
  constexpr size_t most_classes = 8;
  std::vector<Tree> cases = details.get("cases").items();
  if (cases.empty()) return "";
  std::ranges::stable_sort(cases, {}, [](const Tree& one) {
    return std::isnan(one.at("dice").real()) ? INFINITY : one.at("dice").real();
  });
  Rows rows{{"case", "dice"}};
  const std::vector<Tree>& classes = details.at("classes").items();
  for (size_t c = 1; c < std::min(classes.size(), most_classes + 1); ++c) {
    rows[0].push_back(printable(classes[c].at("name").text()));
  }
  for (const Tree& one : std::span(cases).first(std::min(cases.size(), most_cases))) {
    rows.push_back({printable(one.at("name").text()), format_cell(one.at("dice").real())});
    for (const Tree& dice : one.at("classes").items())
      rows.back().push_back(format_cell(dice.real()));
    rows.back().resize(rows[0].size());
  }
  std::string table = '\n' + format_table(rows, 'l' + std::string(rows[0].size() - 1, 'r'));
  if (cases.size() <= most_cases && classes.size() <= most_classes + 1) return table;
  return fmt::format("{}the worst {} of {}; --json has the whole table\n", table, rows.size() - 1,
                     count_of(std::ssize(cases), "case"));
}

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
        row.push_back(format_cell(value.real()));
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
          format_class_metrics(result.details.get("targets"), "target") +
          format_cases(result.details));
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
