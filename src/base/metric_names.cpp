#include "convoy/base/metric_names.h"

#include <algorithm>

#include "convoy/base/text.h"

namespace convoy {

std::optional<bool> is_cost(const std::string& metric) {
  std::string name = metric;
  std::ranges::replace_if(
      name,
      [](char letter) {
        return contains("/.-@ ", {&letter, 1});
      },
      '_');
  std::optional<bool> answer;
  for (const std::string& word : split(name, '_')) {
    if (word.ends_with("loss") ||
        is_among(word, {"error", "err", "distance", "mae", "mse", "rmse", "l1", "l2", "nll", "kl",
                        "perplexity", "ppl", "reconstruction", "residual", "penalty"})) {
      answer = true;
    } else if (is_among(word, {"score", "accuracy", "acc", "top1", "top5", "precision", "recall",
                               "f1", "auc", "auroc", "dice", "iou", "psnr", "ssim", "r2"})) {
      answer = false;
    }
  }
  return answer;
}

}  // namespace convoy
