#include "selection.h"

#include <cmath>

#include "convoy/run_dir/folder.h"

namespace convoy {

bool Selection::consider(int64_t step, const std::string& metric, const Tree& metrics) {
  const double value = metrics.at(metric).real();
  ++evaluations_since_best;
  // A checkpoint records a loss that is not finite as none.
  const double best_loss = best_eval.real_or("loss", NAN);
  const bool wins_tie =
      value == best_value && std::isfinite(best_loss) && metrics.real_or("loss", NAN) < best_loss;
  const bool is_best = best_step == 0 || is_better(metric, value, best_value) || wins_tie;
  if (!std::isfinite(value) || !is_best) return false;
  best_step = step;
  best_value = value;
  best_eval = metrics;
  evaluations_since_best = 0;
  return true;
}

Tree Selection::summary(const std::string& metric) const {
  Tree fields = Tree::table(
      {{"best", Tree::table({{"step", best_step}, {"metric", metric}, {"value", best_value}})}});
  if (!best_eval.is(Tree::Kind::null)) fields.set("best_eval", best_eval);
  return fields;
}

std::string Selection::to_text() const {
  return to_json(Tree::table({{"rule", rule},
                              {"best_step", best_step},
                              {"best_value", best_value},
                              {"evaluations_since_best", evaluations_since_best},
                              {"best_eval", best_eval}}));
}

Selection Selection::from_text(const std::string& text) {
  const Tree fields = parse_json(text, "a checkpoint's selection");
  return {fields.at("rule").text(), fields.at("best_step").integer(),
          fields.at("best_value").real(), fields.at("evaluations_since_best").integer(),
          fields.get("best_eval")};
}

}  // namespace convoy
