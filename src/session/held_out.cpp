#include <algorithm>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/data/cases.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/row_set.h"
#include "convoy/data/windows.h"
#include "convoy/session/sources.h"
#include "run_checks.h"

namespace convoy {
namespace {

/// Nothing for synthetic data.
std::optional<RowSet> row_set_of(const SourceSpec& source, const RowContent& content) {
  if (source.parts.empty()) return std::nullopt;
  return with_context(source.origin, [&] { return RowSet(locations_of(source, content)); });
}

std::optional<RowSet> held_out_rows(const std::optional<SourceSpec>& source,
                                    const RowContent& content) {
  if (!source) return std::nullopt;
  with_context(source->origin, [&] { require_chosen_splits(*source, content); });
  return row_set_of(*source, content);
}

std::string describe_overlap(const RowSet::Overlap& overlap, const char* own, const char* other) {
  if (overlap.own == overlap.other) {
    return fmt::format("{} is in both '{}' and '{}'", overlap.own, own, other);
  }
  return fmt::format("{} in '{}' shares rows with {} in '{}'", overlap.own, own, overlap.other,
                     other);
}

void require_untrained(const char* key, const SourceSpec& source, const RowSet& rows,
                       const RowSet& train) {
  const std::optional<RowSet::Overlap> overlap = rows.overlap_with(train);
  if (!overlap) return;
  throw InputError(
      "{}: {}, so its score would come from training data; take those rows out of 'train'. A run "
      "that has already trained on them goes on once '{}' names other data, or is removed",
      source.origin, describe_overlap(*overlap, key, "train"), key);
}

/// Whether two sources are one and the same split, which nobody writes by accident.
bool is_same_split(const SourceSpec& a, const RowSet& a_rows, const SourceSpec& b,
                   const RowSet& b_rows) {
  return a.parts.size() == 1 && b.parts.size() == 1 && a_rows.has_same_rows_as(b_rows);
}

bool is_copy_of(Dataset& copy, Dataset& original) {
  const DatasetInfo& info = copy.info();
  const auto is_same_file = [](const Path& a, const Path& b) {
    return std::filesystem::equivalent(a, b);
  };
  const auto samples_in = [](const Dataset& data) {
    return data.cases() != nullptr ? data.cases()->count() : data.info().rows;
  };
  if (info.files.empty() || samples_in(copy) != samples_in(original) ||
      std::ranges::equal(info.files, original.info().files, is_same_file)) {
    return false;
  }
  return sampled_fingerprint(copy) == sampled_fingerprint(original) &&
         fingerprint(copy) == fingerprint(original);
}

/// Returns whether `eval` is named as test data.
bool settle_selection(JobSpec& job, const Tree& recorded, const std::optional<RowSet>& eval,
                      const std::optional<RowSet>& test) {
  const DataSpec& data = job.data;
  Section train = job.section("train");
  std::string& metric = job.train.select_by;
  const std::optional<RowSet::Overlap> overlap =
      eval && test ? eval->overlap_with(*test) : std::nullopt;
  // A job with test data of its own may validate on any other rows, whatever they are called.
  const bool is_named_test = eval && !eval->test_split().empty() && (!data.test || overlap);
  const bool is_asked_for = train.has("select_by") || job.train.patience > 0 ||
                            recorded.get("train").text_or("select_by", "") == metric;
  if (is_named_test && !is_asked_for) metric.clear();
  train.text("select_by", metric.empty() ? "none" : metric);
  if (metric.empty() || !(overlap || is_named_test)) return is_named_test;
  if (overlap && !is_same_split(data.eval.value(), eval.value(), data.test.value(), test.value())) {
    train.fail_at("select_by",
                  "{}, so test data would choose the best checkpoint; "
                  "keep the two apart, or set select_by = \"none\"",
                  describe_overlap(*overlap, "eval", "test"));
  }
  log_warning(
      "the job chooses its best checkpoint on {}, so a score on that is no test score; give 'eval' "
      "a split of its own",
      overlap ? overlap->own : eval.value().test_split());
  return is_named_test;
}

}  // namespace

bool check_held_out(JobSpec& job, const Tree& recorded) {
  const DataSpec& data = job.data;
  const RowContent& content = job.task.content;
  const std::optional<RowSet> eval = held_out_rows(data.eval, content);
  const std::optional<RowSet> test = held_out_rows(data.test, content);
  const std::optional<RowSet> train = eval || test ? row_set_of(data.train, content) : std::nullopt;
  if (train && eval && data.eval && !is_same_split(*data.eval, *eval, data.train, *train)) {
    require_untrained("eval", *data.eval, *eval, *train);
  }
  if (train && test && data.test) require_untrained("test", *data.test, *test, *train);
  return data.eval && settle_selection(job, recorded, eval, test);
}

void refuse_copy_as_test(const DataSpec& sources, const TrainingData& data) {
  if (!sources.test || !is_copy_of(without_windows(*data.test), *data.train)) return;
  throw InputError(
      "{}: {} is a copy of {}, so its score would come from training data; name other data as "
      "'test', or remove it",
      sources.test->origin, data.test->info().name, data.train->info().name);
}

}  // namespace convoy
