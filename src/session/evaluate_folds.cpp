#include "convoy/session/evaluate_folds.h"

#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/cluster/status.h"
#include "convoy/session/session.h"

namespace convoy {

FoldsResult evaluate_folds(Session& session, const EvaluateOptions& options) {
  FoldsResult result;
  EvaluateOptions of_fold = options;
  for (const RunStatus& fold : best_folds(options.model.source)) {
    of_fold.model.source = fold.run;
    result.folds.push_back(evaluate(session, of_fold));
    session.end_operation();
  }
  if (!session.is_first()) return {};
  if (std::ranges::any_of(result.folds, &EvaluateResult::is_training_data)) {
    log_warning(
        "some folds' models were trained on {}, so the mean over folds is no held-out score; leave "
        "out --data to score each model on the fold that it held out",
        result.folds.front().data);
  }
  result.spreads = spreads_of(transformed(result.folds, &EvaluateResult::metrics));
  return result;
}

Tree to_tree(const FoldsResult& result) {
  Tree folds = Tree::list();
  for (const EvaluateResult& fold : result.folds) folds.push(to_tree(fold));
  return Tree::table({{"folds", folds}, {"over_folds", result.spreads}});
}

}  // namespace convoy
