#include "convoy/runtime/executor.h"

#include <map>

#include "bound_program.h"
#include "convoy/base/clock.h"
#include "feeder.h"
#include "updater.h"

namespace convoy {

class Executor::PhaseRunner {
 public:
  PhaseRunner(const Rank& rank, const Phase& phase, const PhasePlan& plan)
      : rank_(rank),
        program_(phase.program),
        plan_(plan),
        feeder_(rank, phase.program, plan.program),
        updater_(rank, phase, plan) {
    for (const Lane& lane : rank.plan.lanes) prepare_lane(lane);

    const std::vector<Bucket>& buckets = plan.buckets;
    if (buckets.size() == 1 || slots_.empty()) return;
    const Lane& lane = rank.plan.lanes[0];
    const BoundProgram last = bind(lane, lane.slots.back().sums);
    slots_.back().program = &last.prepare({0, buckets[0].ready_after});
    for (size_t i = 1; i < buckets.size(); ++i) {
      segments_.push_back(&last.prepare({buckets[i - 1].ready_after, buckets[i].ready_after}));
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
        rank_.engine.enqueue(lane, *slot.program);
        rank_.engine.enqueue(lane, *slot.additions);
      }
    }
    for (size_t bucket = 0; bucket < plan_.buckets.size(); ++bucket) {
      updater_.enqueue_sum(bucket);
      if (bucket < segments_.size()) rank_.engine.enqueue(0, *segments_[bucket]);
    }
    updater_.enqueue_update(step);
  }

  std::vector<std::vector<double>> time_nodes(const MicroBatch& batch, int rounds) {
    const Lane& lane = rank_.plan.lanes[0];
    const BoundProgram program = bind(lane, lane.first_sums);
    std::vector<const Sequence*> nodes;
    for (int64_t i = 0; i < std::ssize(program_.nodes()); ++i) {
      nodes.push_back(&program.prepare({i, i + 1}));
    }
    std::vector<std::vector<double>> seconds(nodes.size());
    for (int round = 0; round < rounds; ++round) {
      feeder_.feed(0, batch, &slots_.at(0).info);
      rank_.engine.wait();
      for (size_t i = 0; i < nodes.size(); ++i) {
        const Stopwatch watch;
        rank_.engine.enqueue(0, *nodes[i]);
        rank_.engine.wait();
        seconds[i].push_back(watch.seconds());
      }
    }
    return seconds;
  }

 private:
  struct PreparedSlot {
    const Sequence* program;  ///< For the very last slot, only until the first bucket is ready.
    const Sequence* additions;
    kernels::SlotInfo info;
  };

  BoundProgram bind(const Lane& lane, int64_t sums) const {
    return {rank_, program_, plan_.program, lane, sums};
  }

  void prepare_lane(const Lane& lane) {
    // A lane's slots differ only in where their sums go, and it has few such places.
    std::map<int64_t, const Sequence*> programs;
    for (const SlotRun& run : lane.slots) {
      const Sequence*& program = programs[run.sums];
      if (program == nullptr) program = &bind(lane, run.sums).prepare_all();
      slots_.push_back(
          {program,
           &prepare_additions(rank_, narrowed(run.additions, plan_.chunks)),
           {.first_sample = static_cast<uint32_t>(run.slot * rank_.graph.micro_batch)}});
    }
  }

  const Rank& rank_;
  const Program& program_;
  const PhasePlan& plan_;
  Feeder feeder_;
  Updater updater_;
  std::vector<PreparedSlot> slots_;
  // The rest of the last slot, between one bucket and the next.
  std::vector<const Sequence*> segments_;
};

Executor::Executor(const Rank& rank) : rank_(rank) {
  for (size_t i = 0; i < rank.graph.phases.size(); ++i) {
    phases_.push_back(
        std::make_unique<PhaseRunner>(rank, rank.graph.phases[i], rank.plan.phases[i]));
  }
}

Executor::~Executor() = default;

void Executor::train_step(int64_t step, std::span<const MicroBatch> batches) {
  for (size_t i = 0; i < phases_.size(); ++i) {
    if (rank_.graph.phases[i].runs_at(step)) phases_[i]->enqueue(step, batches);
  }
  rank_.engine.end_step();
}

std::vector<std::vector<double>> Executor::time_nodes(size_t phase, const MicroBatch& batch,
                                                      int rounds) {
  return phases_.at(phase)->time_nodes(batch, rounds);
}

}  // namespace convoy
