// Where the time went, by phase and by layer.
#include <algorithm>
#include <array>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "sections.h"

namespace convoy::report {
namespace {

constexpr std::array<const char*, 7> time_phases{
    "data", "compute", "communication", "checkpoint", "evaluation", "start_up", "other"};

Html colour_key(const std::string& classes, const std::string& name) {
  return styled("span", "entry", styled("span", fmt::format("swatch {}", classes)) + name);
}

Row phase_row(const Run& run, const Tree& seconds) {
  const double total = sum_of(seconds);
  std::vector<BarPart> parts;
  Row row{name_of(run), {}};
  for (const char* phase : time_phases) {
    const double own = seconds.real_or(phase, 0);
    parts.push_back({phase, own / total, replace_all(phase, "_", "-")});
    row.push_back(Html(format_seconds(own)) +
                  styled("div", "note", format_percent(own / total, 1)));
  }
  row[1] = bar(parts);
  row.emplace_back(format_seconds(total));
  return row;
}

/// What the times of a run leave out or estimate.
Html phase_caveats(const Run& run, bool has_times) {
  if (run.unrecorded_starts > 0) {
    return note(fmt::format("{}: {} by an earlier convoy recorded no times.", run.name,
                            count_of(run.unrecorded_starts, "start")));
  }
  if (!has_times) return note(fmt::format("{}: no times have been recorded yet.", run.name));
  const auto exchanges_between_gpus = [](const Attempt& attempt) {
    return attempt.start && attempt.start->summary.gpu && attempt.start->summary.ranks > 1;
  };
  if (std::ranges::none_of(run.history, exchanges_between_gpus)) return {};
  return note(fmt::format(
      "{}: between GPUs, communication is estimated from one step in a hundred, from the tenth on, "
      "in which it overlaps nothing. In other steps compute hides part of it.",
      run.name));
}

std::string milliseconds(double seconds) {
  return fmt::format("{:.3f}", 1e3 * seconds);
}

Html layers_of(const Run& run) {
  const LayerTimes& times = run.layer_times;
  const auto seconds_of = [](const LayerTime& layer) {
    return layer.forward_seconds + layer.backward_seconds;
  };
  double total = 0;
  double longest = 0;
  for (const LayerTime& layer : times.layers) {
    total += seconds_of(layer);
    longest = std::max(longest, seconds_of(layer));
  }
  if (total == 0) return note("The layers have not been timed.");
  std::vector<Row> rows{{"Layer",
                         colour_key("forward", "forward") + colour_key("backward", "backward"),
                         "ms", "Share"}};
  for (const LayerTime& layer : times.layers) {
    const double forward = layer.forward_seconds;
    const double backward = layer.backward_seconds;
    rows.push_back(
        {Html(layer.name) + styled("span", "note", ' ' + layer.type),
         bar({{"forward", forward / longest, fmt::format("{} ms", milliseconds(forward))},
              {"backward", backward / longest, fmt::format("{} ms", milliseconds(backward))}}),
         milliseconds(seconds_of(layer)), format_percent(seconds_of(layer) / total, 1)});
  }
  return styled("div", "bars long", table(rows, "llr")) +
         note(fmt::format(
             "A micro-batch of {} took {} ms on the {} device, op by op ({}). Layers that were "
             "fused count as the first of them.",
             times.micro_batch, milliseconds(total), times.device,
             times.rounds == 1 ? "timed once" : fmt::format("medians of {} rounds", times.rounds)));
}

}  // namespace

Html phases_section(const Runs& runs) {
  std::vector<Row> rows{{"Run", ""}};
  for (const char* phase : time_phases)
    rows[0].push_back(colour_key(phase, replace_all(phase, "_", "-")));
  rows[0].emplace_back("total");
  Html caveats;
  for (const Run& run : runs) {
    const Tree& seconds = run.phase_seconds;
    const bool has_times = sum_of(seconds) > 0;
    if (has_times) rows.push_back(phase_row(run, seconds));
    caveats += phase_caveats(run, has_times);
  }
  if (rows.size() == 1) return styled("div", "card", caveats);
  return styled("div", "card bars",
                table(rows, "llr") + note("By rank 0's clock, over all starts.") + caveats);
}

Html layers_section(const Runs& runs) {
  return cards(runs, "columns", layers_of);
}

}  // namespace convoy::report
