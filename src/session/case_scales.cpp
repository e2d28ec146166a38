// Refusing cases whose values a network could not learn from as they are.
#include <algorithm>
#include <cmath>

#include "convoy/data/cases.h"
#include "convoy/session/sources.h"

namespace convoy {
namespace {

double peak_in(const ChannelStatistics& channel) {
  return std::max(-channel.lowest, channel.highest);
}

/// The brightest case is compared with the one at the lower quartile, so that a few dim or nearly
/// empty cases do not count. One outlying voxel does not either, since it hardly raises the spread.
void require_one_scale(StoredCases& cases, int64_t channel) {
  constexpr double least_peak_ratio = 100;
  constexpr double least_deviation_ratio = 50;
  const auto own = [&](int64_t index) { return cases.statistics(index)[channel]; };
  std::vector<int64_t> order;
  for (int64_t index = 0; index < cases.count(); ++index) {
    if (own(index).deviation > 0) order.push_back(index);
  }
  if (order.empty()) return;
  std::ranges::stable_sort(order, {}, [&](int64_t index) { return own(index).deviation; });
  const int64_t dim = order[order.size() / 4];
  const int64_t bright = order.back();
  if (peak_in(own(bright)) < least_peak_ratio * peak_in(own(dim)) ||
      own(bright).deviation < least_deviation_ratio * own(dim).deviation) {
    return;
  }
  throw InputError(
      "the cases of {} are on unlike scales: in channel {}, {} has values up to {:.6g}, but {} "
      "only "
      "up to {:.6g}; add z_score = true under [data] to standardise each case, or z_score = false "
      "if those sizes carry meaning",
      cases.info().name, channel, cases.at(bright).name, peak_in(own(bright)), cases.at(dim).name,
      peak_in(own(dim)));
}

/// A window in other units than the values, such as Hounsfield's on cases that `convert` has
/// already scaled, would make them all but constant.
void require_values_in_window(StoredCases& cases, int64_t channel,
                              const IntensityRule::Window& window) {
  constexpr double least_used_share = 0.01;
  double lowest = cases.statistics(0)[channel].lowest;
  double highest = lowest;
  for (int64_t index = 0; index < cases.count(); ++index) {
    lowest = std::min(lowest, cases.statistics(index)[channel].lowest);
    highest = std::max(highest, cases.statistics(index)[channel].highest);
  }
  const double used = std::min(highest, window.high) - std::max(lowest, window.low);
  if (lowest == highest || used >= least_used_share * (window.high - window.low)) return;
  throw InputError(
      "channel {} of {} has values from {:.6g} to {:.6g}, which the window [{}, {}] would make all "
      "but constant; give data.window in the units of the stored values, or remove it",
      channel, cases.info().name, lowest, highest, window.low, window.high);
}

void refuse_zeros_and_ones(StoredCases& cases) {
  bool has_both = false;
  for (int64_t index = 0; index < cases.count(); ++index) {
    for (const ChannelStatistics& channel : cases.statistics(index)) {
      if (channel.highest > 1) return;
      has_both = has_both || channel.lowest < channel.highest;
    }
  }
  if (!has_both) return;
  throw InputError(
      "{} holds only the values 0 and 1 as {}, which training would scale to almost 0, as it does "
      "a black picture; add window = [0, 1] under [data]",
      cases.info().name, name_of(cases.format().pixel_type));
}

}  // namespace

void require_usable_scales(const DataSpec& data, Dataset& train) {
  StoredCases* cases = train.cases();
  if (cases == nullptr || !data.patch || train.info().files.empty()) return;
  const CaseFormat& format = cases->format();
  const auto is_tiny = [](double deviation) { return deviation < 0.01; };
  if (train.info().pixel_type != DType::f32 && !std::ranges::all_of(data.std, is_tiny)) {
    refuse_zeros_and_ones(*cases);
  }
  const std::vector<IntensityRule>& rules = data.patch->intensities;
  for (int64_t channel = 0; channel < format.channels; ++channel) {
    if (rules.empty()) {
      if (format.pixel_type != DType::u8) require_one_scale(*cases, channel);  // Bytes have one.
    } else if (const auto& window = rules[channel % rules.size()].window) {
      require_values_in_window(*cases, channel, *window);
    }
  }
}

}  // namespace convoy
