#include "convoy/eval/evaluation.h"

#include <algorithm>
#include <cmath>

#include "case_evaluation.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/data/read_ahead.h"
#include "convoy/exec/metrics.h"
#include "scorers.h"
#include "target_scores.h"

namespace convoy {
namespace {

int64_t sums_per_slot(const Graph& graph, const Scorers& scorers) {
  int64_t count = std::ssize(graph.eval_metrics);
  for (const auto& scorer : scorers) count += scorer->sum_count;
  return count;
}

Tree own_means(const Graph& graph, std::span<const double> sums, int64_t rows) {
  Tree means = means_of(graph.eval_metrics, sums, rows);
  if (graph.scoring.perplexity) means.set("perplexity", std::exp(means.at("loss").real()));
  return means;
}

/// Makes `totals` cover one more slot. Both hold the metrics' sums, and then each scorer's.
void merge_slot(const Graph& graph, const Scorers& scorers, const double* slot, double* totals) {
  for (size_t i = 0; i < graph.eval_metrics.size(); ++i) *totals++ += *slot++;
  for (const auto& scorer : scorers) {
    scorer->merge(std::span(slot, scorer->sum_count), std::span(totals, scorer->sum_count));
    slot += scorer->sum_count;
    totals += scorer->sum_count;
  }
}

/// How many classes or targets get metrics of their own.
int64_t described_classes(const Graph& graph) {
  constexpr int64_t most_classes = 1 << 15;
  const TensorType* scores = graph.eval.output_type(output::scores);
  if (scores == nullptr) scores = graph.eval.output_type(output::values);
  return scores != nullptr && scores->columns() <= most_classes ? scores->columns() : 0;
}

}  // namespace

Evaluator::Evaluator(const Rank& rank, int64_t most_rows, const EvaluatorOptions& options)
    : rank_(rank),
      options_(options),
      scorers_(scorers_of(rank.graph)),
      width_(sums_per_slot(rank.graph, scorers_)) {
  if (most_rows == 0) return;
  const Graph& graph = rank.graph;
  inference_ =
      std::make_unique<Inference>(rank, graph.eval, rank.plan.eval, std::ssize(rank.plan.lanes));
  for (size_t i = 0; i < graph.eval_ends.size(); ++i) {
    ends_.push_back(
        std::make_unique<Inference>(rank, graph.eval_ends[i].program, rank.plan.eval_ends[i], 1));
  }
  confusion_ = std::make_unique<Confusion>(graph);
  turns_.reserve(rank.plan.lanes.size());
  own_sums_.resize(checked_mul(ceil_div(graph.slots, rank.ranks.size()), width_));
  all_sums_.resize(own_sums_.size() * rank.ranks.size());
  const int64_t most_per_slot = ceil_div(most_rows, graph.slots * graph.micro_batch);
  const int64_t rows =
      rank.is_first() ? most_rows : rank.plan.slots.size() * most_per_slot * graph.micro_batch;
  for (const auto& scorer : scorers_) kept_.emplace_back(checked_mul(rows, scorer->kept_per_row));
}

Evaluator::~Evaluator() = default;

int64_t Evaluator::count_micro_batches(int64_t rows) const {
  const Graph& graph = rank_.graph;
  if (graph.takes_padding) return ceil_div(rows, graph.micro_batch);
  const EvalEnd* end = graph.find_eval_end(rows);
  return end != nullptr ? (rows - end->samples) / graph.micro_batch + 1 : rows / graph.micro_batch;
}

Range Evaluator::rows_of_rank(int rank, int64_t rows) const {
  const Graph& graph = rank_.graph;
  const Range slots = share_of({0, graph.slots}, rank_.ranks.size(), rank);
  if (slots.empty()) return {};
  const Range all{0, count_micro_batches(rows)};
  const auto start_of = [&](int64_t index) {
    return index < all.end ? index * graph.micro_batch : rows;
  };
  return {start_of(share_of(all, graph.slots, slots.begin).begin),
          start_of(share_of(all, graph.slots, slots.end - 1).end)};
}

void Evaluator::score_in_order(Dataset& source) {
  ReadAhead dataset(source, inference_->slots()[0].rows.fields(),
                    one_run(rows_of_rank(rank_.ranks.rank(), source.info().rows)));
  const Range all{0, count_micro_batches(dataset.info().rows)};
  const EvalEnd* end = rank_.graph.find_eval_end(dataset.info().rows);
  for (int64_t slot = rank_.plan.slots.begin; slot < rank_.plan.slots.end; ++slot) {
    const Range share = share_of(all, rank_.graph.slots, slot);
    for (int64_t index = share.begin; index < share.end; ++index) {
      if (end != nullptr && index + 1 == all.end) return run_end(*end, dataset, {slot, index, 0});
      turns_.push_back({slot, index, 0});
      if (turns_.size() == rank_.plan.lanes.size()) run_turns(dataset);
    }
  }
  run_turns(dataset);
}

/// A lane keeps to one slot until its stream ends.
void Evaluator::score_streams(Dataset& source) {
  const Graph& graph = rank_.graph;
  const Range own = rank_.plan.slots;
  const int64_t batch = graph.slots * graph.micro_batch;
  const int64_t lanes = std::ssize(rank_.plan.lanes);
  const int64_t times = source.info().rows / batch;
  ensure(source.info().rows % batch == 0, "streams are of one length");
  for (int64_t first = own.begin; first < own.end; first += lanes) {
    const Range slots{first, std::min(first + lanes, own.end)};
    ReadAhead dataset(source, inference_->slots()[0].rows.fields(), [&](int64_t time) {
      if (time >= times) return Range();
      return Range{time * batch + slots.begin * graph.micro_batch,
                   time * batch + slots.end * graph.micro_batch};
    });
    for (int64_t time = 0; time < times; ++time) {
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        turns_.push_back({slot, time * graph.slots + slot, time});
      }
      run_turns(dataset);
    }
  }
}

void Evaluator::run_turns(Dataset& dataset) {
  const int64_t size = rank_.graph.micro_batch;
  for (size_t lane = 0; lane < turns_.size(); ++lane) {
    const int64_t first = turns_[lane].micro_batch * size;
    const Range rows{first, std::min(first + size, dataset.info().rows)};
    InferenceSlot& slot = inference_->slots()[lane];
    slot.read(dataset, rows);
    slot.info = {static_cast<uint32_t>(turns_[lane].time), static_cast<uint32_t>(first)};
  }
  inference_->run(turns_.size());
  for (size_t lane = 0; lane < turns_.size(); ++lane) {
    take_in(inference_->slots()[lane], turns_[lane], dataset.info().rows);
  }
  turns_.clear();
  const int64_t own_rows = rows_of_rank(rank_.ranks.rank(), rows_).size();
  if (progress_ != nullptr && own_rows > 0) progress_->update(rows_done_ * rows_ / own_rows);
}

void Evaluator::run_end(const EvalEnd& end, Dataset& dataset, const Turn& turn) {
  run_turns(dataset);
  Inference& inference = *ends_.at(&end - rank_.graph.eval_ends.data());
  const int64_t rows = dataset.info().rows;
  InferenceSlot& slot = inference.slots()[0];
  slot.read(dataset, {rows - end.samples, rows});
  slot.info = {0, static_cast<uint32_t>(rows - end.samples)};
  inference.run(1);
  take_in(slot, turn, rows);
}

void Evaluator::warn_of_unscored_rows(const DatasetInfo& info, int64_t scored) {
  if (scored == info.rows || !rank_.is_first() || !warned_of_.insert(info.name).second) return;
  log_warning(
      "the last {} of {} are not scored, since the module was exported for batches of one size; "
      "convoy.save_module leaves the size open",
      count_of(info.rows - scored, "row"), info.name);
}

void Evaluator::take_in(const InferenceSlot& results, const Turn& turn, int64_t rows) {
  double* sums = &own_sums_.at((turn.slot - rank_.plan.slots.begin) * width_);
  for (const Metric& metric : rank_.graph.eval_metrics) {
    *sums++ += results.output(metric.name, 0, 1)[0];
  }
  const int64_t first = turn.micro_batch * rank_.graph.micro_batch;
  const int64_t first_kept = first - rows_of_rank(rank_.ranks.rank(), rows).begin;
  const int64_t samples = std::min(rank_.graph.micro_batch, rows - first);
  rows_done_ += samples;
  for (int64_t sample = 0; sample < samples; ++sample) confusion_->add(results, sample);
  for (size_t i = 0; i < scorers_.size(); ++i) {
    const Scorer& scorer = *scorers_[i];
    for (int64_t sample = 0; sample < samples; ++sample) {
      scorer.add(results, sample, std::span(sums, scorer.sum_count),
                 std::span(kept_[i]).subspan((first_kept + sample) * scorer.kept_per_row,
                                             scorer.kept_per_row));
    }
    sums += scorer.sum_count;
  }
}

void Evaluator::collect_kept_rows(int64_t rows) {
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int rank = 1; rank < rank_.ranks.size(); ++rank) {
    const Range part = rows_of_rank(rank, rows);
    for (size_t i = 0; i < scorers_.size(); ++i) {
      const int64_t row_bytes = byte_count({scorers_[i]->kept_per_row}, DType::f32);
      const int64_t bytes = part.size() * row_bytes;
      auto* kept = reinterpret_cast<std::byte*>(kept_[i].data());
      if (bytes == 0) continue;
      if (rank_.is_first()) receives.push_back({rank, kept + part.begin * row_bytes, bytes});
      if (rank_.ranks.rank() == rank) sends.push_back({0, kept, bytes});
    }
  }
  if (!sends.empty() || !receives.empty()) rank_.ranks.exchange(sends, receives);
}

Tree Evaluator::evaluate(Dataset& dataset, ProgressBar* progress) {
  confusion_->clear();
  cases_.reset();
  if (dataset.windows() != nullptr) {
    cases_ = std::make_unique<CaseEvaluation>(rank_, dataset, *confusion_, options_);
    return cases_->run(*inference_, progress);
  }
  ensure(!scores_masks(rank_.graph), "masks come as windows");
  const int64_t rows = rows_ = dataset.info().rows;
  rows_done_ = 0;
  progress_ = progress;
  std::ranges::fill(own_sums_, 0.0);
  if (rank_.graph.eval.carries().empty()) {
    score_in_order(dataset);
  } else {
    score_streams(dataset);
  }
  rank_.ranks.all_gather(own_sums_.data(), all_sums_.data(),
                         std::ssize(own_sums_) * int64_t{sizeof(double)});
  collect_kept_rows(rows);
  confusion_->collect(rank_.ranks);
  totals_.assign(width_, 0);
  for (size_t first = 0; first < all_sums_.size(); first += width_) {
    merge_slot(rank_.graph, scorers_, &all_sums_[first], totals_.data());
  }

  Tree result = own_means(rank_.graph, totals_, rows);
  if (!rank_.graph.takes_padding) {
    warn_of_unscored_rows(dataset.info(), result.at("samples").integer());
  }
  const double* sums = totals_.data() + rank_.graph.eval_metrics.size();
  for (size_t i = 0; i < scorers_.size(); ++i) {
    const Scorer& scorer = *scorers_[i];
    std::vector<double> metrics(scorer.names.size());
    if (rank_.is_first())
      metrics = scorer.finish(std::span(sums, scorer.sum_count), kept_[i], rows);
    rank_.ranks.broadcast(metrics.data(), std::ssize(metrics) * int64_t{sizeof(double)});
    for (size_t k = 0; k < metrics.size(); ++k) result.set(scorer.names[k], metrics[k]);
    sums += scorer.sum_count;
  }
  return result;
}

Tree Evaluator::details() const {
  const int64_t count = described_classes(rank_.graph);
  if (count == 0) return {};
  const Tree inputs = parse_json(rank_.graph.inputs, "the model's inputs");
  const std::vector<Tree>& names = inputs.get("classes").items();
  if (rank_.graph.eval.output_type(output::values) != nullptr) {
    const std::vector<std::string> targets = transformed(names, &Tree::text);
    if (cases_) return Tree::table({{"targets", describe_targets(cases_->target_sums(), targets)}});
    Tree result = Tree::table();
    const Scorer& scorer = *scorers_.back();
    scorer.describe_values(std::span(totals_).last(scorer.sum_count), kept_.back(), rows_, targets,
                           result);
    return result;
  }
  Tree classes = Tree::list();
  for (int64_t c = 0; c < count; ++c) {
    classes.push(
        Tree::table({{"name", c < std::ssize(names) ? names[c] : Tree(fmt::to_string(c))}}));
  }
  if (cases_) {
    cases_->masks()->describe_classes(classes.items());
  } else {
    const double* sums = totals_.data() + rank_.graph.eval_metrics.size();
    for (size_t i = 0; i < scorers_.size(); sums += scorers_[i++]->sum_count) {
      scorers_[i]->describe_classes(std::span(sums, scorers_[i]->sum_count), kept_[i], rows_,
                                    classes.items());
    }
  }
  Tree result = Tree::table();
  result.set("classes", std::move(classes));
  if (Tree rows = confusion_->rows(); !rows.is(Tree::Kind::null))
    result.set("confusion", std::move(rows));
  if (!cases_) return result;
  result.set("cases", cases_->masks()->describe_cases());
  if (const Overlays* shown = cases_->overlays())
    result.set("overlays", Tree::list_of(shown->names()));
  return result;
}

std::optional<Picture> Evaluator::overlays() const {
  if (!cases_ || cases_->overlays() == nullptr) return std::nullopt;
  return cases_->overlays()->picture();
}

std::optional<Picture> Evaluator::overlays_shape(const Dataset& dataset) {
  if (dataset.windows() == nullptr || dataset.info().extra.name != field::mask) return std::nullopt;
  const ImageFormat format = Overlays::format_for(dataset.windows()->cases());
  return Picture{format.height, format.width, format.channels};
}

std::vector<std::string> Evaluator::metric_names(const Graph& graph) {
  auto names = own_means(graph, std::vector<double>(graph.eval_metrics.size()), 0).keys();
  std::erase(names, "samples");
  for (const auto& scorer : scorers_of(graph)) append(names, scorer->names);
  if (!scores_masks(graph)) return names;
  for (const std::string& name : MaskScores::metric_names()) {
    if (!is_among(name, names)) names.push_back(name);
  }
  return names;
}

int64_t Evaluator::host_bytes(const Graph& graph, int64_t most_rows, int64_t lanes, int ranks) {
  if (most_rows == 0) return 0;
  const Scorers scorers = scorers_of(graph);
  const int64_t slots = ceil_div(graph.slots, ranks) * (ranks + 1) + 1;
  int64_t bytes = checked_mul(slots, sums_per_slot(graph, scorers) * int64_t{sizeof(double)}) +
                  checked_mul(lanes, Inference::slot_bytes(graph.eval, graph.micro_batch));
  for (const EvalEnd& end : graph.eval_ends) {
    bytes = checked_add(bytes, Inference::slot_bytes(end.program, end.samples));
  }
  constexpr int64_t bytes_per_described_class = 4096;
  bytes += Confusion::host_bytes(graph) + described_classes(graph) * bytes_per_described_class;
  for (const auto& scorer : scorers) {
    const int64_t each =
        byte_count({scorer->kept_per_row}, DType::f32) + scorer->scratch_bytes_per_row;
    bytes = checked_add(bytes, checked_add(checked_mul(most_rows, each), scorer->scratch_bytes));
  }
  return bytes;
}

int64_t Evaluator::window_bytes(const Graph& graph, const Dataset& dataset, int64_t gpu_lanes,
                                int ranks, const EvaluatorOptions& options) {
  if (dataset.windows() == nullptr) return 0;
  return checked_add(CaseEvaluation::host_bytes(graph, dataset, ranks, options),
                     checked_mul(gpu_lanes, Inference::slot_bytes(graph.eval, graph.micro_batch)));
}

double Evaluator::scoring_flops(const Graph& graph) {
  constexpr double flops_to_stitch_a_score = 8;
  double flops = 0;
  if (scores_masks(graph)) {
    const int64_t scores = graph.eval.output_type(output::scores)->elements() / graph.micro_batch;
    flops = flops_to_stitch_a_score * static_cast<double>(scores);
  }
  for (const auto& scorer : scorers_of(graph)) flops += scorer->flops_per_row;
  return flops;
}

}  // namespace convoy
