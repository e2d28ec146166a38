// The curves. A lone run's kinds of record share a chart, and several runs share one for each kind.
#include <algorithm>
#include <array>

#include "convoy/base/text.h"
#include "convoy/run_dir/folder.h"
#include "html.h"
#include "sections.h"

namespace convoy::report {
namespace {

constexpr std::array<const char*, 3> record_kinds{"train", "eval", "test"};

bool is_optimizers(const std::string& metric) {
  return metric == "lr" || metric.ends_with("_lr") || metric.ends_with("loss_scale") ||
         metric.ends_with("skipped_steps");
}

std::vector<std::string> metrics_of(const Runs& runs) {
  std::vector<std::string> metrics;
  for (const Run& run : runs) {
    for (const std::string& metric : run.metrics) {
      if (!is_among(metric, metrics)) metrics.push_back(metric);
    }
  }
  std::stable_partition(metrics.begin(), metrics.end(), std::not_fn(is_optimizers));
  return metrics;
}

Chart empty_chart(const Runs& runs, const std::string& title, const std::string& metric) {
  const bool is_cost = is_better(metric, 0, 1);
  return {.title = title,
          .last_step = std::ranges::max_element(runs, {}, &Run::last_step)->last_step,
          .may_be_logarithmic = is_cost || metric.ends_with("loss_scale")};
}

std::vector<int64_t> resumes_of(const Run& run) {
  std::vector<int64_t> steps;
  for (const Attempt& attempt : run.history) {
    const int64_t step = attempt.first_step.value_or(0);
    if (step > 0 && step < run.last_step) steps.push_back(step);
  }
  return steps;
}

Html charts_of_one(const Runs& runs) {
  const Run& run = runs[0];
  const std::vector<int64_t> resumes = resumes_of(run);
  Html legend;
  for (const char* kind : record_kinds) {
    const auto is_of_kind = [&](const auto& entry) { return entry.first.first == kind; };
    if (std::ranges::any_of(run.curves, is_of_kind)) legend += legend_entry(kind, kind);
  }
  if (!resumes.empty()) legend += legend_entry("resumed", "resumed");
  Html charts;
  for (const std::string& metric : metrics_of(runs)) {
    Chart chart = empty_chart(runs, metric, metric);
    chart.resumes = resumes;
    for (const char* kind : record_kinds) {
      if (const Curve* curve = run.curve(kind, metric)) chart.series.push_back({kind, kind, curve});
    }
    charts += draw(chart);
  }
  return styled("div", "legend", legend) + styled("div", "charts", charts);
}

/// Checkboxes, and the rules by which they hide and highlight lines without a script.
Html switches_for(const Runs& runs) {
  Html legend;
  std::string rules;
  for (const Run& run : runs) {
    const std::string id = fmt::format("show-{}", run.index);
    legend += element(
        "label", {},
        void_element("input", {{"type", "checkbox"}, {"id", id}, {"checked", ""}}) + name_of(run));
    rules += fmt::format(
        ".legend:has(#{0}:not(:checked))~.charts .run-{1}{{display:none}}"
        ".legend:has(#{0}:checked:hover)~.charts .series:not(.run-{1}){{opacity:.15}}\n",
        id, run.index);
  }
  return element("style", {}, Html::trusted(rules)) + styled("div", "legend", legend);
}

Html charts_of_several(const Runs& runs) {
  Html charts;
  for (const std::string& metric : metrics_of(runs)) {
    for (const char* kind : {"train", "eval"}) {
      Chart chart = empty_chart(
          runs, is_optimizers(metric) ? metric : fmt::format("{} {}", kind, metric), metric);
      for (const Run& run : runs) {
        const Curve* curve = run.curve(kind, metric);
        if (curve != nullptr) chart.series.push_back({run.name, classes_of(run), curve});
      }
      charts += draw(chart);
    }
  }
  return switches_for(runs) + styled("div", "charts", charts);
}

}  // namespace

Html curves_section(const Runs& runs) {
  int64_t most_records = 0;
  for (const Run& run : runs) {
    for (const auto& [name, curve] : run.curves) {
      most_records = std::max(most_records, curve.records_per_stretch());
    }
  }
  if (most_records == 0) return note("Nothing has been logged yet.");
  Html charts = runs.size() == 1 ? charts_of_one(runs) : charts_of_several(runs);
  if (most_records == 1) return charts;
  return charts + note(fmt::format("A long curve's points are means of up to {} records, and its "
                                   "band runs from their least value to their greatest.",
                                   format_count(most_records)));
}

}  // namespace convoy::report
