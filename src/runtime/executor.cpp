#include "convoy/runtime/executor.h"

#include <map>

#include "convoy/base/clock.h"
#include "feeder.h"
#include "updater.h"

namespace convoy {
namespace {

/// A program, placed in one lane's activations and one buffer of sums.
class BoundProgram {
 public:
  BoundProgram(const Rank& rank, const Program& program, const ProgramPlan& plan, const Lane& lane,
               int64_t sums)
      : rank_(rank), program_(program), plan_(plan), area_(rank.bytes(lane.activations)) {
    const std::vector<Range>& flat = rank.plan.flat.variables;
    for (const Value& value : program.values()) {
      const bool is_variable = value.source == Value::Source::variable;
      addresses_.push_back(is_variable ? rank.bytes(rank.plan.variables, flat[value.index].begin)
                                       : place(plan.value_offsets[addresses_.size()]));
    }
    for (const Contribution& contribution : program.contributions()) {
      addresses_[contribution.value] = rank.bytes(sums, flat[contribution.variable].begin);
    }
  }

  const Sequence& prepare_all() const { return prepare({0, std::ssize(program_.nodes())}); }

  const Sequence& prepare(Range nodes) const {
    std::vector<Command> commands;
    for (int64_t index = nodes.begin; index < nodes.end; ++index) {
      const Node& node = program_.nodes()[index];
      Lowering lowering(program_, node, rank_.engine.model(), addresses_,
                        place(plan_.workspace_offsets[index]));
      node.op->lower(lowering);
      commands.insert(commands.end(), lowering.commands().begin(), lowering.commands().end());
    }
    return rank_.engine.prepare(commands);
  }

 private:
  std::byte* place(int64_t offset) const { return offset == not_placed ? nullptr : area_ + offset; }

  const Rank& rank_;
  const Program& program_;
  const ProgramPlan& plan_;
  std::byte* area_;
  std::vector<std::byte*> addresses_;
};

}  // namespace

Executor::Executor(const Rank& rank)
    : rank_(rank),
      train_feeder_(std::make_unique<Feeder>(rank, rank.graph.train, rank.plan.train)),
      eval_feeder_(std::make_unique<Feeder>(rank, rank.graph.eval, rank.plan.eval)),
      updater_(std::make_unique<Updater>(rank)) {
  for (const Lane& lane : rank.plan.lanes) prepare_lane(lane);

  const std::vector<Bucket>& buckets = rank.plan.buckets;
  if (buckets.size() == 1 || slots_.empty()) return;
  const Lane& lane = rank.plan.lanes[0];
  const BoundProgram last(rank, rank.graph.train, rank.plan.train, lane, lane.slots.back().sums);
  slots_.back().program = &last.prepare({0, buckets[0].ready_after});
  for (size_t i = 1; i < buckets.size(); ++i) {
    segments_.push_back(&last.prepare({buckets[i - 1].ready_after, buckets[i].ready_after}));
  }
}

Executor::~Executor() = default;

void Executor::prepare_lane(const Lane& lane) {
  const Graph& graph = rank_.graph;
  // A lane's slots differ only in where their sums go, and it has few such places.
  std::map<int64_t, const Sequence*> programs;
  for (const SlotRun& run : lane.slots) {
    const Sequence*& program = programs[run.sums];
    if (program == nullptr) {
      program = &BoundProgram(rank_, graph.train, rank_.plan.train, lane, run.sums).prepare_all();
    }
    slots_.push_back({program,
                      &prepare_additions(rank_, run.additions),
                      {.first_sample = static_cast<uint32_t>(run.slot * graph.micro_batch)}});
  }
  eval_programs_.push_back(
      &BoundProgram(rank_, graph.eval, rank_.plan.eval, lane, lane.first_sums).prepare_all());
}

void Executor::train_step(int64_t step, std::span<const MicroBatch> batches) {
  ensure(batches.size() == slots_.size(), "each slot has a micro-batch");
  const std::vector<Lane>& lanes = rank_.plan.lanes;
  // Lane by lane in turns, so that all of them start at once. The first lane is the longest.
  for (size_t turn = 0; turn < lanes[0].slots.size(); ++turn) {
    for (int lane = 0; lane < std::ssize(lanes); ++lane) {
      if (turn >= lanes[lane].slots.size()) continue;
      const int64_t index = lanes[lane].slots[turn].slot - rank_.plan.slots.begin;
      PreparedSlot& slot = slots_[index];
      slot.info.step = static_cast<uint32_t>(step);
      train_feeder_->feed(lane, batches[index], &slot.info);
      rank_.engine.enqueue(lane, *slot.program);
      rank_.engine.enqueue(lane, *slot.additions);
    }
  }
  for (size_t bucket = 0; bucket < rank_.plan.buckets.size(); ++bucket) {
    updater_->enqueue_sum(bucket);
    if (bucket < segments_.size()) rank_.engine.enqueue(0, *segments_[bucket]);
  }
  updater_->enqueue_update(step);
  rank_.engine.end_step();
}

void Executor::score(std::span<const MicroBatch> batches, std::span<float> metrics) {
  const Range flat = rank_.plan.flat.metrics;
  ensure(std::ssize(metrics) >= std::ssize(batches) * flat.size(), "the metrics have room");
  for (int lane = 0; lane < std::ssize(batches); ++lane) {
    eval_feeder_->feed(lane, batches[lane], nullptr);
    rank_.engine.enqueue(lane, *eval_programs_.at(lane));
  }
  for (int lane = 0; lane < std::ssize(batches); ++lane) {
    rank_.engine.download(lane, metrics.data() + lane * flat.size(),
                          rank_.bytes(rank_.plan.lanes[lane].first_sums, flat.begin),
                          flat.size() * size_of(DType::f32));
  }
  rank_.engine.wait();
}

std::vector<std::vector<double>> Executor::time_nodes(const MicroBatch& batch, int rounds) {
  const Lane& lane = rank_.plan.lanes[0];
  const BoundProgram program(rank_, rank_.graph.train, rank_.plan.train, lane, lane.first_sums);
  std::vector<const Sequence*> nodes;
  for (int64_t i = 0; i < std::ssize(rank_.graph.train.nodes()); ++i) {
    nodes.push_back(&program.prepare({i, i + 1}));
  }
  std::vector<std::vector<double>> seconds(nodes.size());
  for (int round = 0; round < rounds; ++round) {
    train_feeder_->feed(0, batch, &slots_.at(0).info);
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

}  // namespace convoy
