// Metrics from class scores. Means over classes leave out those for which a metric is undefined.
#include <algorithm>
#include <cmath>

#include "convoy/eval/quality/ranking.h"
#include "scorers.h"

namespace convoy {
namespace {

/// For multi-label, where a score above 0 says yes. It has metrics only for each class.
class LabelCounts : public Scorer {
 public:
  explicit LabelCounts(int64_t classes) : classes_(classes) { sum_count = 3 * classes; }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
           std::span<float> /*kept*/) const override {
    const std::span<const float> scores = slot.output(output::scores, sample);
    const std::span<const float> targets = slot.output(output::truth, sample);
    for (int64_t c = 0; c < classes_; ++c) {
      if (std::isnan(targets[c])) continue;
      if (targets[c] > 0.5F) ++sums[c];
      if (scores[c] > 0) ++sums[classes_ + c];
      if (targets[c] > 0.5F && scores[c] > 0) ++sums[2 * classes_ + c];
    }
  }

  void describe_classes(std::span<const double> sums, std::span<const float> /*kept*/,
                        int64_t /*rows*/, std::vector<Tree>& classes) const override {
    for (int64_t c = 0; c < classes_; ++c) {
      describe_hits(sums[c], sums[classes_ + c], sums[2 * classes_ + c], classes[c]);
    }
  }

 private:
  int64_t classes_;
};

/// Counts each class's labels, predictions and hits.
class ClassCounts : public Scorer {
 public:
  ClassCounts(int64_t classes, int64_t top_k) : classes_(classes), top_k_(top_k) {
    names = {"balanced_accuracy"};
    if (top_k > 0) names.push_back(fmt::format("top{}_accuracy", top_k));
    sum_count = 3 * classes_ + 1;
    flops_per_row = 8 * static_cast<double>(classes);
  }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
           std::span<float> /*kept*/) const override {
    const std::span<const float> row = slot.output(output::scores, sample);
    const int32_t label = slot.output<int32_t>(output::truth, sample)[0];
    if (label < 0) return;
    const int64_t predicted = std::ranges::max_element(row) - row.begin();
    ++sums[label];
    ++sums[classes_ + predicted];
    if (predicted == label) ++sums[2 * classes_ + label];
    if (top_k_ > 0 && place_of(label, row) < top_k_) ++sums.back();
  }

  std::vector<double> finish(std::span<const double> sums, std::span<const float> /*kept*/,
                             int64_t rows) const override {
    MeanOverClasses recall;
    for (int64_t c = 0; c < classes_; ++c) recall.add(sums[2 * classes_ + c] / sums[c]);
    if (top_k_ == 0) return {recall.mean()};
    return {recall.mean(), sums.back() / static_cast<double>(rows)};
  }

  void describe_classes(std::span<const double> sums, std::span<const float> /*kept*/,
                        int64_t /*rows*/, std::vector<Tree>& classes) const override {
    for (int64_t c = 0; c < classes_; ++c) {
      describe_hits(sums[c], sums[classes_ + c], sums[2 * classes_ + c], classes[c]);
    }
  }

 private:
  /// Of tied classes the first wins, as for the accuracy.
  static int64_t place_of(int32_t label, std::span<const float> row) {
    int64_t place = 0;
    for (int32_t c = 0; c < std::ssize(row); ++c) {
      if (c < label ? !(row[c] < row[label]) : c > label && !(row[c] <= row[label])) ++place;
    }
    return place;
  }

  int64_t classes_;
  int64_t top_k_;
};

/// Each class against the rest. A row keeps its scores, and then its label or its targets.
class ClassRankings : public Scorer {
 public:
  ClassRankings(int64_t classes, bool multi_label) : classes_(classes), multi_label_(multi_label) {
    names = {"auroc", "average_precision"};
    kept_per_row = classes + (multi_label ? classes : 1);
    scratch_bytes_per_row = sizeof(Ranked) + sizeof(double);
    flops_per_row = 800 * static_cast<double>(classes);  // mostly sorting, twice
  }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> /*sums*/,
           std::span<float> kept) const override {
    const auto rest = std::ranges::copy(slot.output(output::scores, sample), kept.begin()).out;
    if (multi_label_) {
      std::ranges::copy(slot.output(output::truth, sample), rest);
    } else {
      *rest = static_cast<float>(slot.output<int32_t>(output::truth, sample)[0]);
    }
  }

  std::vector<double> finish(std::span<const double> /*sums*/, std::span<const float> kept,
                             int64_t rows) const override {
    MeanOverClasses auroc;
    MeanOverClasses precision;
    // Of two classes, the second is the positive one.
    rank_each(classes_ == 2 && !multi_label_ ? 1 : 0, kept, rows,
              [&](int64_t, const RankingScores& scores) {
                auroc.add(scores.auroc);
                precision.add(scores.average_precision);
              });
    return {auroc.mean(), precision.mean()};
  }

  void describe_classes(std::span<const double> /*sums*/, std::span<const float> kept, int64_t rows,
                        std::vector<Tree>& classes) const override {
    rank_each(0, kept, rows, [&](int64_t c, const RankingScores& scores) {
      classes[c].set("auroc", scores.auroc);
      classes[c].set("average_precision", scores.average_precision);
    });
  }

 private:
  /// Calls use(class, its scores) for the classes from `first` on.
  template <class Use>
  void rank_each(int64_t first, std::span<const float> kept, int64_t rows, const Use& use) const {
    const auto row_at = [&](int64_t row) { return kept.subspan(row * kept_per_row, kept_per_row); };
    std::vector<double> log_totals(rows);
    for (int64_t row = 0; row < rows && !multi_label_; ++row) {
      log_totals[row] = log_total_of(row_at(row).first(classes_));
    }
    std::vector<Ranked> items;
    items.reserve(rows);
    for (int64_t c = first; c < classes_; ++c) {
      items.clear();
      for (int64_t row = 0; row < rows; ++row) {
        const std::span<const float> values = row_at(row);
        if (multi_label_ && std::isnan(values[classes_ + c])) continue;
        items.push_back(multi_label_ ? Ranked{values[c], values[classes_ + c] > 0.5F}
                                     : Ranked{log_probability(values, c, log_totals[row]),
                                              values[classes_] == static_cast<float>(c)});
      }
      use(c, score_ranking(items));
    }
  }

  static double log_total_of(std::span<const float> logits) {
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - largest);
    return largest + std::log(total);
  }

  /// With two classes, the log odds: they rank alike, and never round to certainty.
  double log_probability(std::span<const float> logits, int64_t c, double log_total) const {
    return logits[c] - (classes_ == 2 ? logits[1 - c] : log_total);
  }

  int64_t classes_;
  bool multi_label_;
};

}  // namespace

void describe_hits(double labels, double predictions, double hits, Tree& metrics) {
  metrics.merge(Tree::table({{"samples", std::llround(labels)},
                             {"precision", hits / predictions},
                             {"recall", hits / labels},
                             {"f1", 2 * hits / (labels + predictions)}}));
}

bool scores_masks(const Graph& graph) {
  const TensorType* scores = graph.eval.output_type(output::scores);
  return scores != nullptr && scores->shape.size() > 2;
}

Scorers scorers_of(const Graph& graph) {
  Scorers scorers;
  const TensorType* scores = graph.eval.output_type(output::scores);
  if (scores != nullptr && !scores_masks(graph)) {
    const bool multi_label = graph.eval.output_type(output::truth)->dtype == DType::f32;
    if (multi_label) scorers.push_back(std::make_unique<LabelCounts>(scores->columns()));
    if (!multi_label)
      scorers.push_back(std::make_unique<ClassCounts>(scores->columns(), graph.scoring.top_k));
    if (graph.scoring.ranking)
      scorers.push_back(std::make_unique<ClassRankings>(scores->columns(), multi_label));
  }
  add_picture_scorers(graph, scorers);
  add_target_scorer(graph, scorers);
  return scorers;
}

}  // namespace convoy
