// Where the time went, by phase and by layer.
#include <algorithm>
#include <array>

#include "convoy/base/text.h"
#include "convoy/base/units.h"
#include "convoy/run_dir/folder.h"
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
    row.push_back(Html(format_seconds(own)) + styled("div", "note", format_share(own / total)));
  }
  row[1] = bar(parts);
  row.emplace_back(format_seconds(total));
  return row;
}

/// What the figures of a run leave out or estimate.
Html phase_caveats(const Run& run, bool has_times) {
  if (run.history.unrecorded_starts > 0) {
    return note(fmt::format("{}: {} by an earlier convoy recorded no times.", run.name,
                            count_of(run.history.unrecorded_starts, "start")));
  }
  if (!has_times) return note(fmt::format("{}: no times have been recorded yet.", run.name));
  const auto exchanges_between_gpus = [](const Tree& attempt) {
    return attempt.has("gpu") && attempt.integer_or("ranks", 1) > 1;
  };
  if (std::ranges::none_of(run.history.attempts, exchanges_between_gpus)) return {};
  return note(fmt::format(
      "{}: between GPUs, communication is estimated from one step in a hundred, from the tenth on, "
      "in which it overlaps nothing. In other steps compute hides part of it.",
      run.name));
}

std::string milliseconds(double seconds) {
  return format_fixed(1e3 * seconds, 3);
}

Html layers_of(const Run& run) {
  const Tree times = RunFolder(run.history.folder).read_layer_times();
  const auto seconds_of = [](const Tree& layer) {
    return layer.at("forward_seconds").real() + layer.at("backward_seconds").real();
  };
  double total = 0;
  double longest = 0;
  for (const Tree& layer : times.get("layers").items()) {
    total += seconds_of(layer);
    longest = std::max(longest, seconds_of(layer));
  }
  if (total == 0) return note("The layers have not been timed.");
  std::vector<Row> rows{{"Layer",
                         colour_key("forward", "forward") + colour_key("backward", "backward"),
                         "ms", "Share"}};
  for (const Tree& layer : times.at("layers").items()) {
    const double forward = layer.at("forward_seconds").real();
    const double backward = layer.at("backward_seconds").real();
    rows.push_back(
        {Html(layer.at("name").text()) + styled("span", "note", ' ' + layer.at("type").text()),
         bar({{"forward", forward / longest, fmt::format("{} ms", milliseconds(forward))},
              {"backward", backward / longest, fmt::format("{} ms", milliseconds(backward))}}),
         milliseconds(seconds_of(layer)), format_share(seconds_of(layer) / total)});
  }
  const int64_t rounds = times.at("rounds").integer();
  return styled("div", "bars long", table(rows, "llr")) +
         note(fmt::format(
             "A micro-batch of {} took {} ms on the {} device, op by op ({}). Layers that were "
             "fused count as the first of them.",
             times.at("micro_batch").integer(), milliseconds(total), times.at("device").text(),
             rounds == 1 ? "timed once" : fmt::format("medians of {} rounds", rounds)));
}

}  // namespace

Html phases_section(const Runs& runs) {
  std::vector<Row> rows{{"Run", ""}};
  for (const char* phase : time_phases)
    rows[0].push_back(colour_key(phase, replace_all(phase, "_", "-")));
  rows[0].emplace_back("total");
  Html caveats;
  for (const Run& run : runs) {
    const Tree seconds = run.phase_seconds();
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
