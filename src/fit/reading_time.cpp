#include "reading_time.h"

#include <algorithm>
#include <cmath>

#include "convoy/data/fingerprint.h"

namespace convoy {
namespace {

/// What zlib makes of photographs on one core.
constexpr double decoded_bytes_per_core_second = 150e6;

/// The measured rate of a smaller dataset is mostly that of starting the readers.
constexpr int64_t least_telling_bytes = 4 << 20;

/// How many bytes the files give for each byte of a row. A patch comes with its surroundings.
double fetched_share(const DatasetInfo& info) {
  if (info.row_cost.fetched_bytes == 0) return 1;
  return static_cast<double>(info.row_cost.fetched_bytes) / static_cast<double>(info.row_bytes());
}

/// The slowest of the disk, the round trips of the reads in flight, and decoding.
double modelled_node_rate(const TrainingJob& training, const Rates& rates, const Layout& layout,
                          const DataBudget& budget) {
  const TrainingData& data = training.data();
  const double ranks = layout.ranks_per_node;
  const auto each_read = static_cast<double>(
      Loader::bytes_per_read(*data.train, data.order, ceil_div(data.order.slots, layout.ranks())));
  const int in_flight = std::max(budget.readers - 1, 1);
  const double rate =
      training.staged_bytes() > 0
          ? rates.scratch_bandwidth
          : std::min(rates.disk_bandwidth, ranks * in_flight * each_read / rates.disk_latency);
  if (!data.train->info().is_compressed) return rate;
  const int cores = std::min(layout.threads, budget.readers);
  return std::min(rate, ranks * cores * decoded_bytes_per_core_second);
}

}  // namespace

ReadingTime::ReadingTime(const TrainingJob& training, const Rates& rates, const Forecast& forecast)
    : training_(training), forecast_(forecast), first_rank_rate_(rates.disk_bandwidth) {
  const TrainingData& data = training.data();
  const Layout& layout = forecast.request.layout;
  const std::string signature = training.data_signature();
  const auto staged = std::ranges::find_if(forecast.measurements, [&](const Measurement& known) {
    return known.data == signature && known.staging_seconds;
  });
  staging_seconds_ = staged != forecast.measurements.end()
                         ? *staged->staging_seconds
                         : static_cast<double>(training.staged_bytes()) /
                               std::min(rates.disk_bandwidth, rates.scratch_bandwidth);
  bytes_per_second_ = layout.nodes *
                      modelled_node_rate(training, rates, layout, forecast.fit.footprint.data) /
                      fetched_share(data.train->info());
  const std::optional<Measurement>& basis = forecast.basis;
  if (basis && basis->data == signature && basis->read_bytes_per_second > 0.0) {
    is_measured_ = true;
    bytes_per_second_ = *basis->read_bytes_per_second;
    if (!basis->staging_seconds) first_rank_rate_ = bytes_per_second_ / layout.ranks();
  }
  // A measurement that does not name its data has the waits in the time of its steps.
  if (data.train->info().files.empty() || (basis && !basis->data)) return;
  step_bytes_ = static_cast<double>(data.order.slots * data.order.micro_batch) *
                static_cast<double>(data.order.row_bytes);
}

double ReadingTime::measured_wait() const {
  const Measurement& basis = forecast_.basis.value();
  const double step = basis.timings.step_seconds;
  const double rate = basis.read_bytes_per_second.value_or(0);
  // Where reading is much quicker than a step, the waits had another cause, and will come again.
  if (rate <= 0 || step_bytes_ / rate < step / 2) return 0;
  if (training_.data().train->info().bytes() < least_telling_bytes) return 0;
  // The rank that waited the longest need not be the one whose steps were timed.
  return std::min(basis.step_wait_seconds.value_or(0), 0.99 * step);
}

double ReadingTime::measured_slowdown() const {
  if (!is_measured_ || !forecast_.basis->undisturbed_step_seconds) return 0;
  if (training_.data().train->info().bytes() < least_telling_bytes) return 0;
  const Measurement& basis = *forecast_.basis;
  const double computing = basis.timings.step_seconds - measured_wait();
  // Reading cannot cost a step more than it takes itself, so any more is noise.
  return std::clamp(computing - *basis.undisturbed_step_seconds, 0.0,
                    step_bytes_ / bytes_per_second_);
}

/// Each rank has a cache of its own, and each node a page cache. A shuffled epoch brings a cache
/// only its share of the rows, so with several caches it takes several epochs to fill them.
double ReadingTime::sum_over_steps(int64_t steps, const std::function<double(double)>& cost) const {
  const OrderSpec& order = training_.data().order;
  const Layout& layout = forecast_.request.layout;
  const Fit& fit = forecast_.fit;
  const Dataset& train = *training_.data().train;
  const bool keeps_pages =
      fit.caching.keeps_pages ||
      (order.is_endless && !exceeds_all_budgets(train, fit.footprint.data, layout.ranks()));
  const bool in_pages = keeps_pages && !train.info().is_compressed;
  const bool in_rows = fit.footprint.data.cache_use == CacheUse::first_rows;
  const double cached_rows = in_rows ? static_cast<double>(fit.footprint.data.cached_rows) : 0;
  const double cached = in_pages ? 1 : cached_rows / static_cast<double>(order.rows);
  const int caches = !order.shuffle && !order.is_endless ? 1
                     : in_pages                          ? layout.nodes
                                                         : layout.ranks();
  // An epoch of patches reads only a part of each case.
  const double epoch_bytes = static_cast<double>(order.rows) *
                             static_cast<double>(order.row_bytes) * fetched_share(train.info());
  const double read_share =
      order.is_endless && in_pages
          ? std::min(epoch_bytes / static_cast<double>(train.info().bytes()), 1.0)
          : 1;
  double unfilled = 1;
  double sum = 0;
  while (steps > 0) {
    const int64_t count = unfilled > 1e-3 ? std::min(steps, order.steps_per_epoch()) : steps;
    const double missed = 1 - cached * (1 - unfilled);
    sum += static_cast<double>(count) * cost(missed * step_bytes_ / bytes_per_second_);
    steps -= count;
    unfilled *= 1 - read_share / caches;
  }
  return sum;
}

/// Rows are read beside the steps, except for the first shuffle windows, which come before them.
double ReadingTime::waiting_seconds(int64_t steps, double step_seconds) const {
  const OrderSpec& order = training_.data().order;
  const int64_t window_steps =
      order.shuffle ? std::min(RowOrder(order).largest_window() / order.micro_batch, steps) : 0;
  // A step is slowed in proportion to the share of its rows that no cache holds.
  const double slowdown = measured_slowdown();
  const double per_reading_second = slowdown > 0 ? slowdown * bytes_per_second_ / step_bytes_ : 0;
  const auto beside = [&](double reading) {
    return std::max(reading - step_seconds, per_reading_second * reading);
  };
  const auto hidden = [&](double reading) { return std::min(reading, step_seconds); };
  return sum_over_steps(steps, beside) + sum_over_steps(window_steps, hidden);
}

double ReadingTime::seconds_per_step(int64_t steps) const {
  return sum_over_steps(steps, std::identity()) / static_cast<double>(std::max<int64_t>(steps, 1));
}

double ReadingTime::seconds_per_eval_sample() const {
  const TrainingData& data = training_.data();
  if (forecast_.fit.caching.keeps_pages) return 0;
  for (const Dataset* held_out : {data.test, data.eval}) {
    if (held_out == nullptr || held_out->info().files.empty()) continue;
    if (exceeds_all_budgets(*held_out, forecast_.fit.footprint.data,
                            forecast_.request.layout.ranks())) {
      return static_cast<double>(held_out->info().row_bytes()) / bytes_per_second_;
    }
  }
  return 0;
}

/// A resumed run has the fingerprint of its training data already.
double ReadingTime::hashing_seconds(int64_t first_step) const {
  const TrainingData& data = training_.data();
  const bool selects = !training_.job().train.select_by.empty();
  const int64_t bytes = (first_step == 0 ? fingerprinted_bytes(data.train->info()) : 0) +
                        (selects ? fingerprinted_bytes(data.eval->info()) : 0);
  return static_cast<double>(bytes) / first_rank_rate_;
}

}  // namespace convoy
