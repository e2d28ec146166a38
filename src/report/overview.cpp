// The runs side by side: where they stand, their latest figures, and how their jobs differ.
#include <algorithm>

#include "convoy/base/text.h"
#include "convoy/job/job.h"
#include "sections.h"

namespace convoy::report {
namespace {

std::string describe_progress(const Run& run) {
  const int64_t total = run.summary.integer_or("total_steps", 0);
  return total == 0 ? "not started"
                    : fmt::format("{} of {}", format_count(run.last_step), format_count(total));
}

std::string describe_best(const Tree& best) {
  if (!best.has("step")) return "–";
  return fmt::format("{} {} at step {}", best.at("metric").text(),
                     format_figure(best.real_or("value", NAN)),
                     format_count(best.at("step").integer()));
}

Html status_table(const Runs& runs) {
  std::vector<Row> rows{
      {"Run", "State", "Steps", "Samples/s", "Best checkpoint", "Last weights' hash"}};
  for (const Run& run : runs) {
    const std::string& state = run.history.state;
    rows.push_back(
        {name_of(run), styled("span", fmt::format("state {}", sanitised(state, "")), state),
         describe_progress(run), format_figure(run.summary.real_or("samples_per_second", NAN)),
         describe_best(run.summary.get("best")),
         element("code", {}, run.summary.text_or("weights_hash", "–"))});
  }
  return table(rows, "llrrl");
}

Html errors_of(const Runs& runs) {
  Html errors;
  for (const Run& run : runs) {
    if (!run.summary.has("error")) continue;
    errors += styled("p", "error",
                     fmt::format("{} failed: {}", run.name, run.summary.at("error").text()));
  }
  return errors;
}

/// The keys of all the tables, in the order in which they first come.
std::vector<std::string> keys_of_all(const std::vector<Tree>& tables) {
  std::vector<std::string> keys;
  for (const Tree& one : tables) {
    for (const std::string& key : one.keys()) {
      if (std::ranges::count(keys, key) == 0) keys.push_back(key);
    }
  }
  return keys;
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

Html scores_table(const Runs& runs, const char* kind, const char* title) {
  std::vector<Tree> scores;
  for (const Run& run : runs) scores.push_back(run.summary.get(kind));
  const std::vector<std::string> keys = keys_of_all(scores);
  if (keys.empty()) return {};
  const auto format = [](const Tree& value) { return format_figure(value.real()); };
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
    flatten_into(flat,
                 fmt::format("{}{}{}", key, key.empty() ? "" : ".",
                             is_table ? value.keys()[i] : fmt::to_string(i)),
                 value.items()[i]);
  }
}

Html differences_table(const Runs& runs) {
  constexpr size_t most_keys = 8;
  std::vector<Tree> jobs(runs.size(), Tree::table());
  for (const Run& run : runs) {
    flatten_into(jobs[run.index], "", parse_toml(run.job, run.history.folder / "job.toml"));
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
    const std::string caveat = run.summary.get("features").text_or("note", "");
    if (!caveat.empty())
      return note(fmt::format("Distances are in a classifier's features, and {}.", caveat));
  }
  return {};
}

}  // namespace

Html overview_section(const Runs& runs) {
  return styled("div", "card",
                status_table(runs) + errors_of(runs) +
                    scores_table(runs, "best_eval", "Evaluation of the best checkpoint") +
                    scores_table(runs, "eval", "Latest evaluation") +
                    scores_table(runs, "test", "Test") + caveats_of(runs) +
                    differences_table(runs));
}

Html job_files_section(const Runs& runs) {
  Html files;
  for (const Run& run : runs) {
    if (run.job.empty()) continue;
    const Html where = styled("span", "note", fmt::format(" {}", run.history.folder / "job.toml"));
    files += styled("details", "card",
                    element("summary", {}, name_of(run) + where) + element("pre", {}, run.job));
  }
  return files.empty() ? files : styled("div", "stack", files);
}

}  // namespace convoy::report
