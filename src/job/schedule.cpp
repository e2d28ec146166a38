// Where learning-rate schedules end, at a run's first start and when it is resumed.
#include <algorithm>

#include "convoy/job/tables.h"

namespace convoy {
namespace {

/// The step at which each cycle of annealing ends: the restarts, and then schedule_steps.
using CycleEnds = std::vector<int64_t>;

CycleEnds recorded_ends(const Tree& recorded, const std::string& network) {
  const Tree& shared = recorded.at("optimizer");
  const Tree& own = shared.has(network) ? shared.at(network) : shared;
  CycleEnds ends = transformed(own.get("restarts").items(), &Tree::integer);
  ends.push_back((own.has("schedule_steps") ? own : shared).at("schedule_steps").integer());
  return ends;
}

CycleEnds ends_of(const OptimizerSpec& optimizer) {
  CycleEnds ends = optimizer.restarts;
  ends.push_back(optimizer.schedule_steps);
  return ends;
}

/// Without the cycles that begin after `step`.
CycleEnds begun_by(CycleEnds ends, int64_t step) {
  const auto current = std::ranges::lower_bound(ends, step);
  if (current != ends.end()) ends.erase(current + 1, ends.end());
  return ends;
}

void continue_cycles(OptimizerSpec& optimizer, const CycleEnds& earlier, int64_t step,
                     int64_t steps) {
  const int64_t end = earlier.back();
  // A run that is past the end has taken steps that a further cycle would have changed.
  const bool can_extend = step <= end;
  if (optimizer.schedule_steps == 0) {
    optimizer.schedule_steps = can_extend ? std::max(end, steps) : end;
  }
  const int64_t last_written = optimizer.restarts.empty() ? 0 : optimizer.restarts.back();
  for (const int64_t restart : earlier) {
    if (restart > last_written && restart < optimizer.schedule_steps)
      optimizer.restarts.push_back(restart);
  }
}

std::string describe_ends(const CycleEnds& ends) {
  std::string last = fmt::to_string(ends.back());
  if (ends.size() == 1) return last;
  return fmt::format("{} with restarts = {}", last,
                     inline_toml(Tree::list_of(CycleEnds(ends.begin(), ends.end() - 1))));
}

}  // namespace

void JobSpec::fix_schedule_steps(int64_t steps) {
  Tree& shared = *resolved.find("optimizer");
  if (!shared.has("schedule_steps")) shared.set("schedule_steps", steps);
  for (NetworkSpec& network : networks) {
    OptimizerSpec& optimizer = network.optimizer;
    if (optimizer.schedule_steps == 0) optimizer.schedule_steps = steps;
    if (optimizer.restarts.empty() || optimizer.restarts.back() < optimizer.schedule_steps)
      continue;
    Section(shared, "[optimizer]")
        .fail_at("restarts",
                 "the restart after step {} is not before the schedule's end at step {}; remove it",
                 optimizer.restarts.back(), optimizer.schedule_steps);
  }
}

void JobSpec::continue_schedule(const Tree& recorded, int64_t step, int64_t steps) {
  Tree& shared = *resolved.find("optimizer");
  for (NetworkSpec& network : networks) {
    OptimizerSpec& optimizer = network.optimizer;
    // A job with other networks than the run's has no record, and is refused later.
    const bool has_record = recorded.at("networks").has(network.name);
    if (!optimizer.anneals() || !has_record) continue;
    continue_cycles(optimizer, recorded_ends(recorded, network.name), step, steps);
    Tree& own = shared.has(network.name) ? *shared.find(network.name) : shared;
    own.set("schedule_steps", optimizer.schedule_steps);
    if (!optimizer.restarts.empty()) own.set("restarts", Tree::list_of(optimizer.restarts));
  }
  fix_schedule_steps(steps);
}

std::vector<std::string> differences_in_schedule(const Tree& recorded, const JobSpec& job,
                                                 int64_t step) {
  for (const NetworkSpec& network : job.networks) {
    if (!network.optimizer.anneals() || !recorded.at("networks").has(network.name)) continue;
    const CycleEnds before = recorded_ends(recorded, network.name);
    const CycleEnds after = ends_of(network.optimizer);
    if (begun_by(before, step) == begun_by(after, step)) continue;
    return {
        fmt::format("optimizer.schedule_steps was {} and is now {}, which gives other learning "
                    "rates up to step {}",
                    describe_ends(before), describe_ends(after), step)};
  }
  return {};
}

}  // namespace convoy
