#include "convoy/exec/executor.h"

#include <deque>
#include <map>

#include "bound_program.h"
#include "convoy/base/clock.h"
#include "feeder.h"
#include "sum_mover.h"
#include "updater.h"

namespace convoy {

class Executor::PhaseRunner {
 public:
  PhaseRunner(const Rank& rank, size_t phase, ExchangeClock& clock)
      : rank_(rank),
        phase_(phase),
        program_(rank.graph.phases[phase].program),
        plan_(rank.plan.phases[phase]),
        feeder_(rank, program_, plan_.program),
        updater_(rank, phase, clock),
        mover_(rank) {
    for (size_t lane = 0; lane < rank.plan.lanes.size(); ++lane) prepare_lane(lane);
    updater_.rehearse();
  }

  void enqueue(int64_t step, std::span<const MicroBatch> batches) {
    ensure(batches.size() == slots_.size(), "each slot has a micro-batch");
    const std::vector<Lane>& lanes = rank_.plan.lanes;
    const int64_t nodes = std::ssize(program_.nodes());
    // A lane's last slot stops where the first bucket is ready.
    int64_t done = plan_.buckets[0].ready_after;
    // Lane by lane in turns, so that all of them start at once. The first lane is the longest.
    for (size_t turn = 0; turn < lanes[0].slots.size(); ++turn) {
      for (int lane = 0; lane < std::ssize(lanes); ++lane) {
        if (turn >= lanes[lane].slots.size()) continue;
        const int64_t index = index_of(lane, turn);
        PreparedSlot& slot = slots_[index];
        slot.info.step = static_cast<uint32_t>(step);
        feeder_.feed(lane, batches[index], slot.info);
        const SlotRun& run = lanes[lane].slots[turn];
        if (run.follows_mark) rank_.engine.follow_mark(lane, *run.follows_mark);
        run_segments(lane, turn, {0, turn + 1 == lanes[lane].slots.size() ? done : nodes});
        slot.additions.run(lane);
        start_moves(lane, slot.moves, run);
      }
    }
    for (size_t bucket = 0; bucket < plan_.buckets.size(); ++bucket) {
      const int64_t ready = plan_.buckets[bucket].ready_after;
      for (int lane = 0; !slots_.empty() && lane < std::ssize(lanes); ++lane) {
        run_segments(lane, lanes[lane].slots.size() - 1, {done, ready});
      }
      done = ready;
      updater_.enqueue_sum(bucket);
    }
    updater_.enqueue_update(step);
  }

  std::vector<std::vector<double>> time_nodes(const MicroBatch& batch, int rounds) {
    rank_.engine.wait();
    const std::vector<Routine>& nodes = probe().nodes();
    std::vector<std::vector<double>> seconds(nodes.size());
    for (int round = 0; round < rounds; ++round) {
      feeder_.feed(0, batch, slots_.at(0).info);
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
    rank_.engine.wait();
    std::optional<BadValue> first;
    for (size_t i = 0; i < slots_.size(); ++i) {
      ValueProbe& values = probe();
      slots_[i].info.step = static_cast<uint32_t>(step);
      feeder_.feed(0, batches[i], slots_[i].info);
      if (values.are_results_finite()) continue;
      feeder_.feed(0, batches[i], slots_[i].info);
      const std::optional<BadValue> found = values.find_first_bad_value();
      if (found && (!first || found->node < first->node)) first = found;
    }
    return first;
  }

 private:
  using PreparedProgram = std::vector<Routine>;  // one per segment

  struct PreparedSlot {
    const PreparedProgram* program;
    Routine additions;
    Routine moves;
    kernels::SlotInfo info;
  };

  ValueProbe& probe() { return probe_ ? *probe_ : probe_.emplace(rank_, program_, plan_.program); }

  int64_t index_of(int lane, size_t turn) const {
    return rank_.plan.lanes[lane].slots[turn].slot - rank_.plan.slots.begin;
  }

  /// They run on the exchange stream, which is idle until the last slot, beside the next slots.
  void start_moves(int lane, const Routine& moves, const SlotRun& run) const {
    if (moves.is_empty()) return;
    rank_.engine.order(lane, exchange_stream);
    moves.run(exchange_stream);
    if (run.sets_mark) rank_.engine.set_mark(exchange_stream, *run.sets_mark);
  }

  /// Those that start among `nodes`.
  void run_segments(int lane, size_t turn, Range nodes) const {
    const PreparedProgram& program = *slots_[index_of(lane, turn)].program;
    for (size_t i = 0; i < program.size(); ++i) {
      const Segment& segment = plan_.segments[i];
      if (segment.nodes.begin < nodes.begin || segment.nodes.begin >= nodes.end) continue;
      if (turn == 0) {
        for (const int mark : segment.marks) rank_.engine.follow_mark(lane, mark);
      }
      program[i].run(lane);
    }
  }

  PreparedProgram prepare_program(size_t lane, size_t turn) const {
    const BoundProgram bound(rank_, program_, plan_.program, lane, turn);
    PreparedProgram program;
    for (const Segment& segment : plan_.segments) {
      program.emplace_back(bound.prepare(segment.nodes)).rehearse(static_cast<int>(lane));
    }
    return program;
  }

  Routine prepare_additions(size_t lane, size_t turn) const {
    Routine routine(rank_);
    for (const bool on_host : {false, true}) {
      if (on_host && !rank_.host) continue;
      const Rank& home = rank_.memory(on_host);
      const std::vector<Addition>& all = home.plan.lanes[lane].slots[turn].additions;
      routine.add(commands_of(home, narrowed(all, home.plan.phases[phase_].chunks)), on_host);
    }
    routine.rehearse(static_cast<int>(lane));
    return routine;
  }

  void prepare_lane(size_t lane) {
    // A lane's slots differ only in where their sums go, and it has few such places.
    std::map<std::pair<int64_t, int64_t>, const PreparedProgram*> programs;
    const std::vector<SlotRun>& runs = rank_.plan.lanes[lane].slots;
    for (size_t turn = 0; turn < runs.size(); ++turn) {
      const int64_t host_sums = rank_.host ? rank_.host->plan.lanes[lane].slots[turn].sums : 0;
      const PreparedProgram*& program = programs[{runs[turn].sums, host_sums}];
      if (program == nullptr) program = &programs_.emplace_back(prepare_program(lane, turn));
      slots_.push_back(
          {program,
           prepare_additions(lane, turn),
           mover_.prepare(narrowed(runs[turn].moves, plan_.chunks)),
           {.first_sample = static_cast<uint32_t>(runs[turn].slot * rank_.graph.micro_batch)}});
    }
  }

  const Rank& rank_;
  size_t phase_;
  const Program& program_;
  const PhasePlan& plan_;
  Feeder feeder_;
  Updater updater_;
  SumMover mover_;
  std::deque<PreparedProgram> programs_;
  std::vector<PreparedSlot> slots_;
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
