#include "convoy/runtime/executor.h"

#include <deque>
#include <map>

#include "bound_program.h"
#include "convoy/base/clock.h"
#include "feeder.h"
#include "updater.h"
#include "value_probe.h"

namespace convoy {

class Executor::PhaseRunner {
 public:
  PhaseRunner(const Rank& rank, size_t phase, ExchangeClock& clock)
      : rank_(rank),
        phase_(phase),
        program_(rank.graph.phases[phase].program),
        plan_(rank.plan.phases[phase]),
        feeder_(rank, program_, plan_.program),
        updater_(rank, phase, clock) {
    for (size_t lane = 0; lane < rank.plan.lanes.size(); ++lane) prepare_lane(lane);

    const std::vector<Bucket>& buckets = plan_.buckets;
    if (buckets.size() == 1 || slots_.empty()) return;
    const BoundProgram last = bind(0, slots_.size() - 1);
    slots_.back().program = &programs_.emplace_back(last.prepare({0, buckets[0].ready_after}));
    for (size_t i = 1; i < buckets.size(); ++i) {
      segments_.push_back(last.prepare({buckets[i - 1].ready_after, buckets[i].ready_after}));
    }
  }

  void enqueue(int64_t step, std::span<const MicroBatch> batches) {
    ensure(batches.size() == slots_.size(), "each slot has a micro-batch");
    const std::vector<Lane>& lanes = rank_.plan.lanes;
    // Lane by lane in turns, so that all of them start at once. The first lane is the longest.
    for (size_t turn = 0; turn < lanes[0].slots.size(); ++turn) {
      for (int lane = 0; lane < std::ssize(lanes); ++lane) {
        if (turn >= lanes[lane].slots.size()) continue;
        const int64_t index = lanes[lane].slots[turn].slot - rank_.plan.slots.begin;
        PreparedSlot& slot = slots_[index];
        slot.info.step = static_cast<uint32_t>(step);
        feeder_.feed(lane, batches[index], &slot.info);
        slot.program->run(lane);
        slot.additions.run(lane);
      }
    }
    for (size_t bucket = 0; bucket < plan_.buckets.size(); ++bucket) {
      updater_.enqueue_sum(bucket);
      if (bucket < segments_.size()) segments_[bucket].run(0);
    }
    updater_.enqueue_update(step);
  }

  std::vector<std::vector<double>> time_nodes(const MicroBatch& batch, int rounds) {
    const std::vector<Routine>& nodes = probe().nodes();
    std::vector<std::vector<double>> seconds(nodes.size());
    for (int round = 0; round < rounds; ++round) {
      feeder_.feed(0, batch, &slots_.at(0).info);
      rank_.engine.wait();
      for (size_t i = 0; i < nodes.size(); ++i) {
        const Stopwatch watch;
        nodes[i].run(0);
        rank_.engine.wait();
        seconds[i].push_back(watch.seconds());
      }
    }
    return seconds;
  }

  std::optional<BadValue> find_bad_value(int64_t step, std::span<const MicroBatch> batches) {
    std::optional<BadValue> first;
    for (size_t i = 0; i < slots_.size(); ++i) {
      ValueProbe& values = probe();
      slots_[i].info.step = static_cast<uint32_t>(step);
      feeder_.feed(0, batches[i], &slots_[i].info);
      if (values.are_results_finite()) continue;
      feeder_.feed(0, batches[i], &slots_[i].info);
      const std::optional<BadValue> found = values.find_first_bad_value();
      if (found && (!first || found->node < first->node)) first = found;
    }
    return first;
  }

 private:
  struct PreparedSlot {
    const Routine* program;  ///< For the very last slot, only until the first bucket is ready.
    Routine additions;
    kernels::SlotInfo info;
  };

  ValueProbe& probe() { return probe_ ? *probe_ : probe_.emplace(rank_, program_, plan_.program); }

  BoundProgram bind(size_t lane, size_t turn) const {
    return {rank_, program_, plan_.program, lane, turn};
  }

  Routine prepare_additions(size_t lane, size_t turn) const {
    Routine routine(rank_);
    for (const bool on_host : {false, true}) {
      if (on_host && !rank_.host) continue;
      const Rank& home = rank_.memory(on_host);
      const std::vector<Addition>& all = home.plan.lanes[lane].slots[turn].additions;
      routine.add(commands_of(home, narrowed(all, home.plan.phases[phase_].chunks)), on_host);
    }
    return routine;
  }

  void prepare_lane(size_t lane) {
    // A lane's slots differ only in where their sums go, and it has few such places.
    std::map<std::pair<int64_t, int64_t>, const Routine*> programs;
    const std::vector<SlotRun>& runs = rank_.plan.lanes[lane].slots;
    for (size_t turn = 0; turn < runs.size(); ++turn) {
      const int64_t host_sums = rank_.host ? rank_.host->plan.lanes[lane].slots[turn].sums : 0;
      const Routine*& program = programs[{runs[turn].sums, host_sums}];
      if (program == nullptr) program = &programs_.emplace_back(bind(lane, turn).prepare_all());
      slots_.push_back(
          {program,
           prepare_additions(lane, turn),
           {.first_sample = static_cast<uint32_t>(runs[turn].slot * rank_.graph.micro_batch)}});
    }
  }

  const Rank& rank_;
  size_t phase_;
  const Program& program_;
  const PhasePlan& plan_;
  Feeder feeder_;
  Updater updater_;
  std::deque<Routine> programs_;
  std::vector<PreparedSlot> slots_;
  // The rest of the last slot, between one bucket and the next.
  std::vector<Routine> segments_;
  std::optional<ValueProbe> probe_;
};

Executor::Executor(const Rank& rank) : rank_(rank), clock_(std::make_unique<ExchangeClock>()) {
  for (size_t i = 0; i < rank.graph.phases.size(); ++i) {
    phases_.push_back(std::make_unique<PhaseRunner>(rank, i, *clock_));
  }
}

Executor::~Executor() = default;

void Executor::train_step(int64_t step, std::span<const MicroBatch> batches) {
  for (size_t i = 0; i < phases_.size(); ++i) {
    if (rank_.graph.phases[i].runs_at(step)) phases_[i]->enqueue(step, batches);
  }
  rank_.engine.end_step();
}

void Executor::train_phase(size_t phase, int64_t step, std::span<const MicroBatch> batches) {
  phases_.at(phase)->enqueue(step, batches);
}

std::optional<BadValue> Executor::find_bad_value(size_t phase, int64_t step,
                                                 std::span<const MicroBatch> batches) {
  return phases_.at(phase)->find_bad_value(step, batches);
}

double Executor::timed_train_step(int64_t step, std::span<const MicroBatch> batches) {
  *clock_ = {.is_on = true};
  train_step(step, batches);
  clock_->is_on = false;
  return clock_->seconds;
}

std::vector<std::vector<double>> Executor::time_nodes(size_t phase, const MicroBatch& batch,
                                                      int rounds) {
  return phases_.at(phase)->time_nodes(batch, rounds);
}

}  // namespace convoy
