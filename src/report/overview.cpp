// The runs side by side: where they stand, their latest metrics, and how their jobs differ.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/job/job.h"
#include "sections.h"

namespace convoy::report {
namespace {

std::string describe_progress(const Run& run) {
  const int64_t total = run.summary.total_steps.value_or(0);
  return total == 0 ? "not started"
                    : fmt::format("{} of {}", format_count(run.last_step), format_count(total));
}

std::string describe_best(const std::optional<BestCheckpoint>& best) {
  if (!best) return "–";
  return fmt::format("{} {} at step {}", best->metric, format_number(best->value),
                     format_count(best->step));
}

Html status_table(const Runs& runs) {
  std::vector<Row> rows{
      {"Run", "State", "Steps", "Samples/s", "Best checkpoint", "Last weights' hash"}};
  for (const Run& run : runs) {
    const std::string state = enum_name(run.state);
    rows.push_back({name_of(run), styled("span", "state " + state, state), describe_progress(run),
                    format_number(run.summary.samples_per_second.value_or(NAN)),
                    describe_best(run.summary.best),
                    element("code", {}, run.summary.weights_hash.value_or("–"))});
  }
  return table(rows, "llrrl");
}

Html errors_of(const Runs& runs) {
  Html errors;
  for (const Run& run : runs) {
    if (!run.summary.error) continue;
    errors += styled("p", "error", fmt::format("{} failed: {}", run.name, *run.summary.error));
  }
  return errors;
}

/// The keys of all the tables, in the order in which they first come.
std::vector<std::string> keys_of_all(const std::vector<Tree>& tables) {
  Tree all = Tree::table();
  for (const Tree& one : tables) all.merge(one);
  return all.keys();
}

/// A row for each run that has any values, and a column for each key.
Html comparison(const Runs& runs, const std::vector<Tree>& values,
                const std::vector<std::string>& keys,
                const std::function<std::string(const Tree&)>& format) {
  std::vector<Row> rows{{"Run"}};
  rows[0].insert(rows[0].end(), keys.begin(), keys.end());
  for (const Run& run : runs) {
    if (values[run.index].keys().empty()) continue;
    Row& row = rows.emplace_back(Row{name_of(run)});
    for (const std::string& key : keys) {
      const Tree& value = values[run.index].get(key);
      row.emplace_back(value.is(Tree::Kind::null) ? "–" : format(value));
    }
  }
  return table(rows, "lr");
}

Html scores_table(const Runs& runs, Tree RunSummary::*kind, const char* title) {
  const std::vector<Tree> scores =
      transformed(runs, [&](const Run& run) { return run.summary.*kind; });
  const std::vector<std::string> keys = keys_of_all(scores);
  if (keys.empty()) return {};
  const auto format = [](const Tree& value) { return format_number(value.real()); };
  return element("h3", {}, title) + comparison(runs, scores, keys, format);
}

/// By dotted keys, as --set takes them.
void flatten_into(Tree& flat, const std::string& key, const Tree& value) {
  const bool is_table = value.is(Tree::Kind::table);
  if (!is_table && (value.items().empty() || !value.items()[0].is(Tree::Kind::table))) {
    flat.set(key, inline_toml(value));
    return;
  }
  for (size_t i = 0; i < value.items().size(); ++i) {
    const std::string part = is_table ? value.keys()[i] : fmt::to_string(i);
    flatten_into(flat, key.empty() ? part : fmt::format("{}.{}", key, part), value.items()[i]);
  }
}

Html differences_table(const Runs& runs) {
  constexpr size_t most_keys = 8;
  std::vector<Tree> jobs(runs.size(), Tree::table());
  for (const Run& run : runs) {
    flatten_into(jobs[run.index], "", parse_toml(run.job, run.run / "job.toml"));
  }
  std::vector<std::string> keys = keys_of_all(jobs);
  std::erase_if(keys, [&](const std::string& key) {
    std::vector<std::string> values;
    for (const Tree& job : jobs) {
      if (!job.keys().empty()) values.push_back(job.text_or(key, ""));
    }
    return std::ranges::count(values, values[0]) == std::ssize(values);
  });
  if (keys.empty()) return {};
  // Two networks that are not alike differ in very many keys, which say little.
  std::stable_partition(keys.begin(), keys.end(),
                        [](const std::string& key) { return !key.starts_with("networks."); });
  const size_t others = keys.size() - std::min(keys.size(), most_keys);
  keys.resize(keys.size() - others);
  return element("h3", {}, "Where the jobs differ") +
         comparison(runs, jobs, keys, [](const Tree& value) { return value.text(); }) +
         (others > 0 ? note(fmt::format("And in {} more; see the job files below.", others))
                     : Html());
}

Html caveats_of(const Runs& runs) {
  for (const Run& run : runs) {
    if (!run.summary.features) continue;
    return note(fmt::format("Distances are in a classifier's features, and {}.",
                            run.summary.features->note));
  }
  return {};
}

}  // namespace

Html overview_section(const Runs& runs) {
  return styled(
      "div", "card",
      status_table(runs) + errors_of(runs) +
          scores_table(runs, &RunSummary::best_eval, "Evaluation of the best checkpoint") +
          scores_table(runs, &RunSummary::eval, "Latest evaluation") +
          scores_table(runs, &RunSummary::test, "Test") + caveats_of(runs) +
          differences_table(runs));
}

Html job_files_section(const Runs& runs) {
  Html files;
  for (const Run& run : runs) {
    if (run.job.empty()) continue;
    const Html where = styled("span", "note", fmt::format(" {}", run.run / "job.toml"));
    files += styled("details", "card",
                    element("summary", {}, name_of(run) + where) + element("pre", {}, run.job));
  }
  return files.empty() ? files : styled("div", "stack", files);
}

}  // namespace convoy::report
