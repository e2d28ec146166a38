#include "selection.h"

#include <cmath>

#include "convoy/base/log.h"
#include "convoy/data/fingerprint.h"
#include "convoy/data/windows.h"
#include "convoy/weights/checkpoint.h"

namespace convoy {
namespace {

/// The first rank looks, and warns if the best checkpoint is lost.
bool is_sound_checkpoint(const Rank& rank, const Path& path) {
  bool is_sound = true;
  try {
    if (rank.is_first()) verify_checkpoint(path);
  } catch (const InputError& error) {
    log_warning("{}. It was the best checkpoint, which is now chosen afresh", error.what());
    is_sound = false;
  }
  return broadcast(rank.ranks, is_sound);
}

}  // namespace

Selector::Selector(const Rank& rank, const TrainingData& data, const TrainingOptions& options)
    : rank_(rank), options_(options) {
  const std::string& metric = options.spec.select_by;
  if (metric.empty()) return;
  const std::string own = rank.is_first() ? fingerprint(*data.eval) : "";
  current_.rule = fmt::format("{} on {}", metric, all_gather_text(rank.ranks, own)[0]);
  // A score of whole images must not be compared with one of their central crops.
  const WindowLayout* windows = data.eval->windows();
  if (windows != nullptr && windows->rows() > windows->cases().count()) {
    current_.rule += fmt::format(", in {} windows", windows->rows());
  }
  const std::string& features = rank.graph.scoring.features;
  if (metric.ends_with("_distance")) current_.rule += features.substr(features.rfind(' '));
}

void Selector::resume(const std::string& stored, const RunFolder& folder,
                      const std::function<Tree(int64_t)>& evaluate) {
  const auto earlier = from_tree<Selection>(parse_json(stored, "a checkpoint's selection"));
  const int64_t step = earlier.best_step;
  if (step <= 0 || current_.rule.empty()) return;
  if (!is_sound_checkpoint(rank_, folder.checkpoint_path(step))) return;
  if (is_same_data(earlier.rule, current_.rule)) {
    current_ = earlier;
  } else {
    log_info(
        "select_by, its features or the eval data has changed, so the best checkpoint, of step {}, "
        "is scored again, and later ones are compared with that",
        step);
    consider(step, evaluate(step));
  }
  saved_best_step_ = best_step();
}

bool Selector::consider(int64_t step, const Tree& metrics) {
  const std::string& metric = options_.spec.select_by;
  if (metric.empty()) return false;
  before_last_evaluation_ = current_;
  last_evaluated_step_ = step;
  ++current_.evaluations_since_best;
  const double value = metrics.at(metric).real();
  // A checkpoint records a loss that is not finite as none.
  const double best_loss = current_.best_eval.real_or("loss", NAN);
  const bool wins_tie = value == current_.best_value && std::isfinite(best_loss) &&
                        metrics.real_or("loss", NAN) < best_loss;
  const bool is_best =
      best_step() == 0 || is_better(metric, value, current_.best_value) || wins_tie;
  if (!std::isfinite(value) || !is_best) return false;
  current_ = {.rule = current_.rule, .best_step = step, .best_value = value, .best_eval = metrics};
  return true;
}

bool Selector::should_stop_early() const {
  return options_.spec.patience > 0 && current_.evaluations_since_best >= options_.spec.patience;
}

void Selector::log_early_stop() const {
  log_info("stopping early: the {} has not improved in {}, since step {}", options_.spec.select_by,
           count_of(current_.evaluations_since_best, "evaluation"), best_step());
}

std::string Selector::text_for_checkpoint(int64_t step) {
  const Selection& selection = step == last_evaluated_step_ ? before_last_evaluation_ : current_;
  saved_best_step_ = selection.best_step;
  Tree stored = to_tree(selection);
  stored.set("best_eval", selection.best_eval);  // The format has this key even where it is null.
  return to_json(stored);
}

RunSummary Selector::summary() const {
  if (best_step() == 0) return {};
  return {.best = BestCheckpoint{best_step(), options_.spec.select_by, current_.best_value},
          .best_eval = current_.best_eval};
}

}  // namespace convoy
