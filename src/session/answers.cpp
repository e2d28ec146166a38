#include "convoy/session/answers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy {
namespace {

AnswerForm::Kind kind_of_answers(const TaskSpec& task, const Shape& shape) {
  using Kind = AnswerForm::Kind;
  if (task.type == "classify")
    return task.classes.multi_label ? Kind::any_classes : Kind::one_class;
  if (task.type == "segment") return Kind::mask;
  if (task.type == "regress") return shape.size() == 1 ? Kind::values : Kind::map;
  return Kind::picture;
}

std::vector<double> softmax(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  std::vector<double> shares;
  for (const float logit : logits) shares.push_back(std::exp(logit - largest));
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace

AnswerForm::AnswerForm(const TaskSpec& task, const Graph& graph,
                       std::vector<std::string> class_names)
    : shape(graph.eval.output_type(output::prediction)->shape), has_white(graph.scoring.white > 0) {
  shape.erase(shape.begin());
  kind = kind_of_answers(task, shape);
  if (kind == Kind::picture) {
    figures = prediction_score_names(graph);
  } else if (kind == Kind::map) {
    figures = {"mean"};
  } else {
    if (has_classes()) figures = std::move(class_names);
    while (std::ssize(figures) < shape.back())
      figures.push_back(fmt::format("{}{}", has_classes() ? "" : "value_", figures.size()));
    figures.resize(shape.back());
  }
}

std::vector<int32_t> AnswerForm::classes_in(std::span<const float> logits) const {
  std::vector<int32_t> classes;
  for (auto first = logits.begin(); first != logits.end(); first += shape.back()) {
    classes.push_back(static_cast<int32_t>(std::max_element(first, first + shape.back()) - first));
  }
  return classes;
}

std::vector<double> AnswerForm::figures_of(const Prediction& prediction) const {
  const std::span<const float> values = prediction.values;
  if (values.empty() || kind == Kind::picture) return prediction.scores;
  if (kind == Kind::one_class) return softmax(values);
  if (kind == Kind::map) {
    return {std::accumulate(values.begin(), values.end(), 0.0) /
            static_cast<double>(values.size())};
  }
  if (kind == Kind::mask) {
    const std::vector<int32_t> classes = classes_in(values);
    std::vector<double> shares(figures.size());
    for (const int32_t label : classes) ++shares[label];
    for (double& share : shares) share /= static_cast<double>(classes.size());
    return shares;
  }
  std::vector<double> result(values.begin(), values.end());
  if (kind == Kind::any_classes) {
    for (double& value : result) value = 1 / (1 + std::exp(-value));
  }
  return result;
}

std::vector<int32_t> Answer::best(int64_t count) const {
  std::vector<int32_t> places(figures.size());
  std::iota(places.begin(), places.end(), 0);
  const auto end = places.begin() + std::min(count, std::ssize(places));
  std::partial_sort(places.begin(), end, places.end(), [&](int32_t a, int32_t b) {
    return std::pair(figures[b], a) < std::pair(figures[a], b);
  });
  places.erase(end, places.end());
  return places;
}

}  // namespace convoy
