#include "convoy/runtime/evaluation.h"

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

constexpr int32_t padding_label = -1;

}  // namespace

Evaluator::Evaluator(const Rank& rank, Executor& executor, int64_t most_rows, int64_t image_bytes)
    : rank_(rank), executor_(executor) {
  const FlatLayout& flat = rank.plan.flat;
  for (size_t id = 0; id < rank.graph.variables.size(); ++id) {
    if (rank.graph.variables[id].role != Variable::Role::metric) continue;
    metric_names_.push_back(rank.graph.variables[id].name);
    metric_positions_.push_back(flat.variables[id].begin - flat.metrics.begin);
  }
  const int64_t lanes = std::ssize(rank.plan.lanes);
  const int64_t rows = most_rows > 0 ? lanes * rank.graph.micro_batch : 0;
  images_.resize(checked_mul(rows, image_bytes));
  labels_.resize(rows);
  batches_.reserve(lanes);
  lane_metrics_.resize(lanes * flat.metrics.size());
  const int64_t share = ceil_div(ceil_div(most_rows, rank.graph.micro_batch), rank.ranks.size());
  own_sums_.resize(share * metric_names_.size());
  all_sums_.resize(own_sums_.size() * rank.ranks.size());
}

/// The last micro-batch is filled up with rows that count for nothing.
MicroBatch Evaluator::load(Dataset& dataset, int64_t index, size_t lane) {
  const int64_t size = rank_.graph.micro_batch;
  const int64_t image_bytes = dataset.info().image_bytes();
  std::byte* images = images_.data() + lane * size * image_bytes;
  int32_t* labels = labels_.data() + lane * size;
  const Range rows = intersect({index * size, (index + 1) * size}, {0, dataset.info().rows});
  dataset.read(rows, images, labels);
  std::fill(images + rows.size() * image_bytes, images + size * image_bytes, std::byte{0});
  std::fill(labels + rows.size(), labels + size, padding_label);
  return {images, labels};
}

void Evaluator::score_share(Dataset& dataset, Range share) {
  std::ranges::fill(own_sums_, 0.0F);
  size_t written = 0;
  for (int64_t next = share.begin; next < share.end;) {
    batches_.clear();
    while (next < share.end && batches_.size() < rank_.plan.lanes.size()) {
      batches_.push_back(load(dataset, next++, batches_.size()));
    }
    executor_.score(batches_, lane_metrics_);
    for (size_t lane = 0; lane < batches_.size(); ++lane) {
      for (const int64_t position : metric_positions_) {
        own_sums_.at(written++) = lane_metrics_[lane * rank_.plan.flat.metrics.size() + position];
      }
    }
  }
}

Tree Evaluator::evaluate(Dataset& dataset) {
  const Range all{0, ceil_div(dataset.info().rows, rank_.graph.micro_batch)};
  score_share(dataset, share_of(all, rank_.ranks.size(), rank_.ranks.rank()));
  rank_.ranks.all_gather(own_sums_.data(), all_sums_.data(),
                         std::ssize(own_sums_) * size_of(DType::f32));
  std::vector<double> sums(metric_names_.size());
  for (size_t i = 0; i < all_sums_.size(); ++i) sums[i % sums.size()] += all_sums_[i];
  return means_of(sums);
}

Tree Evaluator::last_step_metrics() {
  const Range flat = rank_.plan.flat.metrics;
  rank_.engine.download(0, lane_metrics_.data(), rank_.bytes(rank_.plan.variables, flat.begin),
                        flat.size() * size_of(DType::f32));
  std::vector<double> sums;
  for (const int64_t position : metric_positions_) sums.push_back(lane_metrics_[position]);
  return means_of(sums);
}

Tree Evaluator::means_of(const std::vector<double>& sums) const {
  const double samples =
      sums.at(std::ranges::find(metric_names_, "samples") - metric_names_.begin());
  Tree result = Tree::table({{"samples", std::llround(samples)}});
  for (size_t i = 0; i < sums.size(); ++i) {
    if (metric_names_[i] != "samples") result.set(metric_names_[i], sums[i] / samples);
  }
  return result;
}

}  // namespace convoy
