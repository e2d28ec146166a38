#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "convoy/cluster/status.h"
#include "convoy/data/preprocessing.h"
#include "convoy/graph/target_scaling.h"
#include "convoy/session/trained.h"
#include "convoy/weights/weight_file.h"
#include "pretrained_checks.h"
#include "run_checks.h"

namespace convoy {
namespace {

/// How a job treats the layers that train.init could fill.
struct Reuse {
  bool keeps_first = false;  ///< The first layer with parameters, such as an embedding.
  bool keeps_head = false;   ///< The last one.
  bool freezes_head = false;
  bool freezes_any = false;  ///< Of the layers that it keeps.
};

Reuse reuse_in(const Graph& graph) {
  Reuse reuse;
  bool is_first = true;
  for (const Variable& variable : graph.variables) {
    if (!variable.is_parameter()) continue;
    if (std::exchange(is_first, false)) reuse.keeps_first = !variable.skips_init;
    reuse.keeps_head = !variable.skips_init;
    reuse.freezes_head = reuse.keeps_head && !variable.rule;
    reuse.freezes_any |= reuse.freezes_head;
  }
  return reuse;
}

/// A head that learns may take wholly new classes, but no class that it knows in another place.
void compare_classes(const std::vector<std::string>& before, const std::vector<std::string>& now,
                     const Reuse& reuse, std::vector<std::string>& found) {
  if (!reuse.keeps_head || before.empty() || now.empty() || before == now) return;
  const std::set<std::string_view> known(before.begin(), before.end());
  for (size_t i = 0; i < std::min(before.size(), now.size()); ++i) {
    if (before[i] == now[i] || (!reuse.freezes_head && !known.contains(now[i]))) continue;
    return found.push_back(fmt::format(
        "class {} was '{}' and is now '{}'; give the last layer init = false, and let it learn", i,
        before[i], now[i]));
  }
}

/// One value stands for each channel. Rounding to a few digits is no difference.
bool is_same_per_channel(const Tree& recorded, const std::vector<double>& now) {
  const std::vector<Tree> before =
      recorded.is(Tree::Kind::list) ? recorded.items() : std::vector{recorded};
  for (size_t i = 0; i < std::max(before.size(), now.size()); ++i) {
    const double one = before.at(i % before.size()).real();
    const double other = now[i % now.size()];
    if (std::abs(one - other) > 0.01 * std::max(std::abs(one), std::abs(other))) return false;
  }
  return true;
}

void compare_normalising(const Tree& recorded, const JobSpec& job,
                         std::vector<std::string>& found) {
  for (const auto& [key, now] : {std::pair("mean", job.data.mean), {"std", job.data.std}}) {
    const Tree& before = recorded.at("data").get(key);
    if (now.empty() || before.is(Tree::Kind::null) || is_same_per_channel(before, now)) continue;
    found.push_back(fmt::format("data.{} was {} and is now {}; set it as it was", key,
                                inline_toml(before), inline_toml(job.resolved.at("data").at(key))));
  }
  for (const char* key : {"z_score", "window"}) {
    const auto only_key = [&](const Tree& file) {
      Tree table = Tree::table();
      const Tree& value = file.at("data").get(key);
      if (!is_among(to_json(value), {"null", "false"})) table.set(key, value);
      return Tree::table({{"data", table}});
    };
    for (const std::string& change :
         differences_in_result(only_key(recorded), only_key(job.resolved))) {
      found.push_back(fmt::format("{}; set it as it was", change));
    }
  }
}

/// Only what changes the pixels' values counts. Fine-tuning at another resolution is common.
void compare_conversion(const ModelInputs& before, const ModelInputs& now,
                        std::vector<std::string>& found) {
  const auto steps_on_values = [](Tree record) {
    for (const char* key : {"spacing", "fit"}) record.erase(key);
    return record;
  };
  const std::string difference =
      preprocessing_difference({"the weights' data", steps_on_values(before.preprocessing)},
                               {"data.train", steps_on_values(now.preprocessing)});
  if (!difference.empty()) found.push_back(fmt::format("{}; convert it the same way", difference));
}

/// A table's first layer has weights for each feature, which mean nothing for another one.
void compare_features(const ModelInputs& before, const ModelInputs& now,
                      std::vector<std::string>& found) {
  const std::string difference = feature_difference({"the weights' data", before.preprocessing},
                                                    {"data.train", now.preprocessing});
  if (difference.empty()) return;
  found.push_back(
      fmt::format("{}; convert it with the same --feature-columns, or train without these weights",
                  difference));
}

/// A job that evaluates on its own training data makes no claim to hold any out.
void compare_held_out_data(const WeightFile& weights, const Workload& workload,
                           std::vector<std::string>& found) {
  const TrainingData& data = workload.data();
  const CheckpointHeader& header = weights.header();
  const auto compare = [&](const char* key, const std::optional<SourceSpec>& source,
                           Dataset* held_out) {
    if (held_out == nullptr || !source) return;
    const std::string& name = held_out->info().name;
    if (was_trained_on(header, *held_out)) {
      if (was_trained_on(header, *data.train)) return;
      found.push_back(
          fmt::format("data.{}, {}, is the data that the weights were trained on; score on data "
                      "that they have not seen",
                      key, name));
    } else if (name != data.train->info().name && has_training_rows(*source, weights)) {
      const Tree fold = job_of(header).at("data").get("fold");
      found.push_back(fmt::format(
          "data.{}, {}, has rows that the weights were trained on; {}", key, name,
          fold.is(Tree::Kind::null)
              ? "score on data that they have not seen"
              : fmt::format("they held out only data.fold = {}. In a sweep over folds, set "
                            "train.init to the folder of their whole sweep",
                            fold.integer())));
    }
  };
  compare("eval", workload.job().data.eval, data.eval);
  compare("test", workload.job().data.test, data.test);
}

std::vector<std::string> differences_from_weights(const WeightFile& weights,
                                                  const Workload& workload) {
  const CheckpointHeader& header = weights.header();
  if (is_pretrained_transformer(weights.path())) {
    return differences_from_pretrained(weights.path(), workload,
                                       reuse_in(workload.graph()).keeps_first);
  }
  std::vector<std::string> found;
  if (header.job.empty() || header.inputs.empty()) return found;
  const ModelInputs before = ModelInputs::from_text(header.inputs, weights.path());
  const ModelInputs now = ModelInputs::from_text(workload.graph().inputs, "the job");
  const JobSpec& job = workload.job();
  const Reuse reuse = reuse_in(workload.graph());
  if (job.task.predicts_classes() || job.task.content.kind == RowContent::Kind::label) {
    compare_classes(before.like.classes, now.like.classes, reuse, found);
  }
  if (!before.like.vocabulary_hash.empty() && !now.like.vocabulary_hash.empty() &&
      before.like.vocabulary_hash != now.like.vocabulary_hash &&
      (reuse.keeps_first || reuse.keeps_head)) {
    found.emplace_back(
        "the text has another vocabulary; give the embedding and the last layer init = false");
  }
  const bool standardises = workload.graph().find_variable(target_scaling_variable) != no_variable;
  if (reuse.freezes_head && standardises == weights.target_scaling().empty()) {
    found.push_back(fmt::format(
        "the frozen last layer was trained with task.standardize = {}; set it as it was",
        !standardises));
  }
  // Under a new head, layers that all learn adapt to another scale as they do to other images.
  if (reuse.freezes_any || (reuse.keeps_first && reuse.keeps_head)) {
    compare_normalising(job_of(header), job, found);
    compare_conversion(before, now, found);
  } else if (reuse.keeps_first && now.like.image_shape.size() == 1) {
    compare_features(before, now, found);
  }
  compare_held_out_data(weights, workload, found);
  return found;
}

/// Of a sweep over folds, a job with a fold starts from the model of that fold, which alone has not
/// seen the job's held-out rows. Any other `init` is returned as it is.
Path own_fold_in(const Path& init, const JobSpec& job) {
  const Tree& fold = job.resolved.at("data").get("fold");
  if (fold.is(Tree::Kind::null) || !is_sweep_over_folds(init)) return init;
  for (const RunStatus& run : best_folds(init)) {
    if (run.values.at(fold_key).integer() == fold.integer()) return run.run;
  }
  return init;
}

}  // namespace

void choose_init_checkpoint(JobSpec& job, const Tree& recorded) {
  const Path& init = job.train.init;
  if (init.empty()) return;
  const auto as_written = [](const Path& path) { return replace_all(path.string(), "${", "$${"); };
  std::string chosen = recorded.get("train").text_or("init", "");
  if (!chosen.starts_with(as_written(std::filesystem::weakly_canonical(init) / ""))) {
    if (!std::filesystem::is_directory(init)) return;
    chosen = as_written(choose_checkpoint(own_fold_in(init, job)));
  }
  Section train = job.section("train");
  train.table().set("init", chosen);
  job.train.init = read_path(train, "init", {});
}

bool keeps_trained_head(const Workload& workload) {
  return !workload.job().train.init.empty() && reuse_in(workload.graph()).keeps_head;
}

void check_init(const Workload& workload) {
  const TrainSpec& train = workload.job().train;
  if (train.init.empty()) return;
  if (!std::filesystem::exists(train.init)) {
    throw InputError("train.init names {}, which does not exist", train.init);
  }
  const WeightFile weights(train.init);
  check_import(weights, workload.graph());
  if (!train.check_init) return;
  if (const std::vector<std::string> left = tensors_left_inside(weights, workload.graph());
      !left.empty()) {
    throw InputError(
        "train.init: {} is for another network, since these are missing among the layers that the "
        "job keeps: {}. Add them to the job, or set train.check_init = false",
        train.init, join_first(left));
  }
  const std::vector<std::string> found = differences_from_weights(weights, workload);
  if (found.empty()) return;
  throw InputError(
      "train.init: {} does not suit this job's data:\n  {}\nIf that is intended, set "
      "train.check_init = false",
      train.init, join(found, "\n  "));
}

}  // namespace convoy
