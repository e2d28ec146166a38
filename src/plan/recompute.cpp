// The forward pass is cut into segments, and what crosses a cut is kept. The rest is computed again
// when the backward pass first needs it. Many cuts are tried on a sketch of the program, which is
// quick, and only the most promising are planned.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "convoy/graph/views.h"
#include "convoy/plan/program_plan.h"
#include "convoy/plan/rewrites.h"

namespace convoy {
namespace {

/// What the search needs to know of a node.
struct NodeFacts {
  int64_t workspace_bytes = 0;
  double effort = 0;       ///< Its time, in no particular unit.
  bool is_costly = false;  ///< Like a convolution, and unlike batch norm.
  std::vector<size_t> overwrites;
  bool is_view = false;  ///< Its result lies in its input, and it takes no time.
};

struct ValueFacts {
  int64_t bytes = 0;  ///< In the device's area.
  int64_t last_forward_use = 0;
  bool is_saved = false;  ///< The backward pass reads it.
  bool is_pinned = true;  ///< It cannot be dropped.
  bool is_result = false;
  bool is_from_weights = false;  ///< A fetched or rounded copy, which is never worth keeping.
};

/// A node, or a second run of one, whose outputs then have new numbers.
struct Step {
  int64_t node;
  ValueIds inputs;
  ValueIds outputs;
};

struct Schedule {
  std::vector<Step> steps;
  ValueIds originals;  ///< Per value, the program's that it repeats.
  double effort = 0;   ///< Of the second runs.
};

struct Option {
  std::vector<int64_t> cuts;  ///< Each segment's end. Nothing after the last is dropped.
  bool keeps_costly = false;
  int64_t peak = 0;
  double effort = 0;
};

class Sketch {
 public:
  Sketch(const Program& program, const DeviceModel& device)
      : program_(program), values_(program.values().size()) {
    for (const Node& node : program.nodes()) add_node(node, device);
    for (const Contribution& contribution : program.written_to_sums()) {
      values_[contribution.value] = {};
    }
    for (const ValueId result : program.results()) {
      values_[result].is_pinned = values_[result].is_result = true;
    }
    measure_forward_pass();
  }

  /// Those that no other beats in both memory and time, the fastest first.
  std::vector<Option> find_options() const {
    constexpr int shares = 16;
    std::vector<Option> all;
    for (int share = 1; share <= shares; ++share) {
      for (const int segments : {1, 2, 3, 4, 6, 8, 12, 16, 24}) {
        for (const bool keeps_costly : {true, false}) {
          const Option option{cut(static_cast<double>(share) / shares, segments), keeps_costly};
          const auto is_same = [&](const Option& other) {
            return other.cuts == option.cuts && other.keeps_costly == keeps_costly;
          };
          if (std::ranges::none_of(all, is_same)) all.push_back(measured(option));
        }
      }
    }
    std::ranges::stable_sort(all, {}, [](const Option& o) { return std::pair(o.effort, o.peak); });
    std::vector<Option> best{measured({})};
    for (const Option& option : all) {
      if (option.peak < best.back().peak) best.push_back(option);
    }
    return best;
  }

  Program rewritten(const Option& option) const {
    Schedule schedule = schedule_of(option);
    Program program = program_;
    const std::vector<Node> nodes = program.take_nodes();
    for (size_t id = values_.size(); id < schedule.originals.size(); ++id) {
      program.add_value({program.type(schedule.originals[id])});
    }
    for (Step& step : schedule.steps) {
      const Node& node = nodes[step.node];
      program.append({node.op, std::move(step.inputs), std::move(step.outputs), node.layer,
                      std::ssize(program.nodes()) >= forward_count_});
    }
    return program;
  }

 private:
  void add_node(const Node& node, const DeviceModel& device) {
    constexpr double effort_per_byte = 4;  // against one for an operation
    constexpr double effort_per_transferred_byte = 200;
    constexpr double most_cheap_flops_per_element = 24;
    const OpTraits traits = node.op->traits();
    const NodeCost cost = cost_of(program_, node, device);
    const auto time = std::ssize(nodes_);
    double bytes = 0;
    bool reads_weights_only = true;
    for (const ValueId input : node.inputs) {
      const Value& value = program_.values()[input];
      bytes += static_cast<double>(value.type.bytes());
      reads_weights_only &=
          value.source == Value::Source::variable || values_[input].is_from_weights;
      if (node.is_backward) values_[input].is_saved = true;
      if (!node.is_backward) values_[input].last_forward_use = time;
    }
    for (const ValueId output : node.outputs) {
      const Value& value = program_.values()[output];
      bytes += static_cast<double>(value.type.bytes());
      if (value.on_host) continue;
      values_[output] = {.bytes = round_up(value.type.bytes(), arena_alignment),
                         .last_forward_use = time,
                         .is_pinned = node.is_backward,
                         .is_from_weights = reads_weights_only};
    }
    const auto elements = static_cast<double>(program_.type(node.outputs[0]).elements());
    nodes_.push_back(
        {program_.runs_on_host(node) ? 0 : cost.workspace_bytes,
         cost.flops + bytes * (traits.is_transfer ? effort_per_transferred_byte : effort_per_byte),
         cost.flops > most_cheap_flops_per_element * elements, traits.overwrites});
    if (shared_view_offset(program_, node)) nodes_.back() = {.is_view = true};
    if (!node.is_backward) forward_count_ = time + 1;
  }

  void measure_forward_pass() {
    saved_before_.resize(forward_count_ + 1);
    crossing_.resize(forward_count_ + 1);
    for (int64_t time = 0; time < forward_count_; ++time) {
      for (const ValueId output : program_.nodes()[time].outputs) {
        const ValueFacts& value = values_[output];
        if (value.is_saved) saved_before_[time + 1] += value.bytes;
        if (value.is_from_weights) continue;
        crossing_[time + 1] += value.bytes;
        crossing_[value.last_forward_use + 1] -= value.bytes;
      }
    }
    std::partial_sum(saved_before_.begin(), saved_before_.end(), saved_before_.begin());
    std::partial_sum(crossing_.begin(), crossing_.end(), crossing_.begin());
  }

  /// Segments that save alike, and together `share` of all. Each cut moves to where little crosses,
  /// and there to the latest place.
  std::vector<int64_t> cut(double share, int segments) const {
    const double each = share * static_cast<double>(saved_before_.back()) / segments;
    const auto place_of = [&](double multiple) {
      const auto found = std::ranges::lower_bound(saved_before_, std::llround(multiple * each));
      return std::min(found - saved_before_.begin(), forward_count_);
    };
    std::vector<int64_t> cuts;
    for (int segment = 1; segment <= segments; ++segment) {
      const double reach = std::min(0.4, 0.04 * segments / share);
      int64_t best = place_of(segment - reach);
      for (int64_t time = best, last = place_of(segment + reach); time <= last; ++time) {
        if (crossing_[time] <= crossing_[best]) best = time;
      }
      if (cuts.empty() || best > cuts.back()) cuts.push_back(best);
    }
    return cuts;
  }

  std::vector<bool> find_dropped(const Option& option) const {
    std::vector<bool> dropped(values_.size());
    int64_t time = 0;
    for (const int64_t end : option.cuts) {
      for (; time < end; ++time) {
        const bool is_kept = option.keeps_costly && nodes_[time].is_costly;
        for (const ValueId output : program_.nodes()[time].outputs) {
          const ValueFacts& value = values_[output];
          dropped[output] = !value.is_pinned &&
                            (value.is_from_weights || (!is_kept && value.last_forward_use < end));
        }
      }
    }
    return dropped;
  }

  /// Returns the value that stands for `id` in the backward pass.
  ValueId restore(ValueId id, const std::vector<bool>& dropped, ValueIds& copies,
                  Schedule& schedule) const {
    if (!dropped[id]) return id;
    if (copies[id] != no_value) return copies[id];
    const int64_t index = program_.values()[id].index;
    const Node& node = program_.nodes()[index];
    Step step{index, node.inputs};
    for (ValueId& input : step.inputs) input = restore(input, dropped, copies, schedule);
    for (const ValueId output : node.outputs) {
      copies[output] = static_cast<ValueId>(schedule.originals.size());
      schedule.originals.push_back(output);
      step.outputs.push_back(copies[output]);
    }
    schedule.steps.push_back(std::move(step));
    schedule.effort += nodes_[index].effort;
    return copies[id];
  }

  Schedule schedule_of(const Option& option) const {
    const std::vector<bool> dropped = find_dropped(option);
    ValueIds copies(values_.size(), no_value);
    Schedule schedule{.originals = ValueIds(values_.size())};
    std::iota(schedule.originals.begin(), schedule.originals.end(), 0);
    for (int64_t index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = program_.nodes()[index];
      Step step{index, node.inputs, node.outputs};
      for (ValueId& input : step.inputs) {
        if (index >= forward_count_) input = restore(input, dropped, copies, schedule);
      }
      schedule.steps.push_back(std::move(step));
    }
    return schedule;
  }

  /// Returns the schedule without its views. Their readers read the values that they lie in.
  Schedule without_views(Schedule schedule) const {
    ValueIds wholes(schedule.originals.size());
    std::iota(wholes.begin(), wholes.end(), 0);
    for (Step& step : schedule.steps) {
      for (ValueId& input : step.inputs) input = wholes[input];
      if (nodes_[step.node].is_view) wholes[step.outputs[0]] = step.inputs[0];
    }
    std::erase_if(schedule.steps, [&](const Step& step) { return nodes_[step.node].is_view; });
    return schedule;
  }

  /// Feeds are left out of the peak, since they are small and all options have them.
  Option measured(Option option) const {
    const Schedule schedule = without_views(schedule_of(option));
    const auto facts = [&](ValueId id) -> const ValueFacts& {
      return values_[schedule.originals[id]];
    };
    std::vector<const Step*> last_uses(schedule.originals.size());
    for (const Step& step : schedule.steps) {
      for (const ValueId id : step.inputs) last_uses[id] = &step;
      for (const ValueId id : step.outputs) last_uses[id] = &step;
    }
    int64_t live = 0;
    for (const Step& step : schedule.steps) {
      const NodeFacts& node = nodes_[step.node];
      const auto is_spent = [&](size_t i) {
        return i < step.inputs.size() && last_uses[step.inputs[i]] == &step &&
               facts(step.inputs[i]).bytes == facts(step.outputs[0]).bytes;
      };
      for (const ValueId id : step.outputs) live += facts(id).bytes;
      const int64_t shared =
          std::ranges::any_of(node.overwrites, is_spent) ? facts(step.outputs[0]).bytes : 0;
      option.peak = std::max(option.peak, live + node.workspace_bytes - shared);
      for (const ValueIds* ids : {&step.inputs, &step.outputs}) {
        for (const ValueId id : *ids) {
          if (last_uses[id] != &step || facts(id).is_result) continue;
          live -= facts(id).bytes;
          last_uses[id] = nullptr;
        }
      }
    }
    option.effort = schedule.effort;
    return option;
  }

  const Program& program_;
  std::vector<NodeFacts> nodes_;
  std::vector<ValueFacts> values_;
  int64_t forward_count_ = 0;
  // For a cut before each node of the forward pass, in bytes.
  std::vector<int64_t> saved_before_;
  std::vector<int64_t> crossing_;
};

}  // namespace

struct Recomputer::State {
  State(const Program& original, const DeviceModel& model)
      : program(original), device(model), sketch(program, device), options(sketch.find_options()) {}

  Program program;
  const DeviceModel& device;
  Sketch sketch;
  std::vector<Option> options;
  std::map<size_t, int64_t> planned_bytes;
};

Recomputer::Recomputer(const Program& program, const DeviceModel& device)
    : state_(std::make_unique<State>(program, device)) {}

Recomputer::~Recomputer() = default;

size_t Recomputer::choose(int64_t bytes) {
  const size_t last = state_->options.size() - 1;
  for (size_t way = 0; way < last; ++way) {
    if (state_->options[way].peak > bytes) continue;
    int64_t& planned = state_->planned_bytes[way];
    if (planned == 0) planned = plan_program(rewritten(way), state_->device).bytes;
    if (planned <= bytes) return way;
  }
  return last;
}

Program Recomputer::rewritten(size_t way) const {
  return state_->sketch.rewritten(state_->options.at(way));
}

}  // namespace convoy
