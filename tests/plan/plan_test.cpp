#include "convoy/plan/plan.h"

#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "convoy/base/hash.h"
#include "convoy/base/text.h"
#include "convoy/graph/backward.h"
#include "convoy/model/model.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/update_rules.h"
#include "convoy/plan/peers.h"
#include "support/catch.h"

using namespace convoy;

namespace {

/// Dense layers, activations, sums and joins of random earlier values, with gradients.
Program random_program(uint64_t seed) {
  uint64_t draws = 0;
  const auto below = [&](size_t count) {
    return static_cast<int64_t>(hash64(seed, draws++) % count);
  };
  Program program;
  ValueIds values{program.feed("x", {{1 + below(100), 1 + below(50)}})};
  ValueIds weights;
  for (int64_t i = 5 + below(40); i > 0; --i) {
    const ValueId x = values.back();
    const ValueId other = values[below(values.size())];
    const int64_t columns = program.type(x).columns();
    const int64_t choice = weights.empty() || columns > 500 ? 0 : below(4);
    if (choice == 0) {
      weights.push_back(
          program.read(static_cast<VariableId>(weights.size()), {1 + below(200), columns}));
      values.push_back(program.apply(ops::dense(), {x, weights.back()}));
    } else if (choice == 1) {
      values.push_back(program.apply(ops::tanh(), {x}));
    } else {
      const bool alike = program.type(x) == program.type(other);
      values.push_back(program.apply(alike ? ops::add() : ops::concat(), {x, other}));
    }
  }
  const ValueId result = program.apply(ops::sum_rows(), {values.back()});
  const ValueId seed_gradient = program.apply(ops::fill(program.type(result).shape, 1), {});
  const ValueIds gradients = differentiate(program, result, seed_gradient, weights, ops::add());
  for (VariableId id = 0; id < std::ssize(gradients); ++id) program.contribute(id, gradients[id]);
  return program;
}

/// Each variable has `chunks`, and the last one's contribution is made first.
Graph filled_graph(int64_t slots, int64_t chunks, VariableId variables = 1) {
  Graph graph{.slots = slots, .phases = {Phase()}};
  const Shape shape{chunks * chunk_floats};
  for (VariableId id = variables - 1; id >= 0; --id) {
    graph.variables.push_back({.name = "w", .shape = shape, .rule = make_optimizer("adam")});
    graph.phases[0].program.contribute(id, graph.phases[0].program.apply(ops::fill(shape, 1), {}));
  }
  return graph;
}

std::string tree_text(Range slots) {
  if (slots.size() == 1) return fmt::to_string(slots.begin);
  const int64_t middle = (slots.begin + slots.end + 1) / 2;
  return fmt::format("({}+{})", tree_text({slots.begin, middle}), tree_text({middle, slots.end}));
}

int64_t bytes_for(const Plan& plan, const std::string& purpose) {
  int64_t bytes = 0;
  for (const Region& region : plan.regions) bytes += region.purpose == purpose ? region.bytes : 0;
  return bytes;
}

/// Plays all ranks' plans with each chunk holding the formula of its sum.
class Rehearsal {
 public:
  Rehearsal(const Graph& graph, int ranks, int streams, const DeviceModel& device = cpu_model(),
            int most_sum_buffers = 0)
      : memory_(ranks), sent_bytes_(ranks) {
    for (int rank = 0; rank < ranks; ++rank)
      plans_.push_back(make_plan(graph, device,
                                 {.rank = rank,
                                  .ranks = ranks,
                                  .streams = streams,
                                  .most_sum_buffers = most_sum_buffers}));
    for (int rank = 0; rank < ranks; ++rank) run_slots(rank);
    for (bucket_ = 0; bucket_ < plans_[0].phases[0].buckets.size(); ++bucket_) {
      for (int rank = 0; rank < ranks; ++rank) {
        add(rank, bucket(rank).additions);
        move(rank, bucket(rank).moves);
      }
      for (size_t round = 0; round < bucket(0).reduce.size(); ++round) reduce(round);
    }
    for (bucket_ = 0; bucket_ < plans_[0].phases[0].buckets.size(); ++bucket_) {
      for (int rank = 0; rank < ranks; ++rank) update(rank);
      for (size_t round = 0; round < bucket(0).gather.size(); ++round) gather(round);
    }
  }

  size_t bucket_count() const { return plans_[0].phases[0].buckets.size(); }
  std::string variable(int rank, int64_t chunk) { return at(rank, plans_[rank].variables, chunk); }
  int64_t sent_bytes(int rank) const { return sent_bytes_[rank]; }

 private:
  static constexpr int64_t chunk_bytes = 4 * chunk_floats;

  int ranks() const { return static_cast<int>(plans_.size()); }
  const Bucket& bucket(int rank) const { return plans_[rank].phases[0].buckets.at(bucket_); }
  std::string& at(int rank, int64_t offset, int64_t chunk) {
    return memory_[rank][offset + chunk * chunk_bytes];
  }

  void add(int rank, const std::vector<Addition>& additions) {
    const auto first_slot = [](const std::string& sum) {
      return std::stoi(sum.substr(sum.find_first_not_of('(')));
    };
    for (const Addition& addition : additions) {
      for (int64_t chunk = 0; chunk < addition.count / chunk_floats; ++chunk) {
        std::string a = at(rank, addition.into, chunk);
        std::string b = at(rank, addition.from, chunk);
        if (first_slot(a) > first_slot(b)) std::swap(a, b);  // a + b and b + a round alike
        at(rank, addition.into, chunk) = fmt::format("({}+{})", a, b);
      }
    }
  }

  /// The spill area lies after the arena.
  void move(int rank, const std::vector<SumMove>& moves) {
    for (const SumMove& each : moves) {
      const int64_t host = plans_[rank].arena_bytes + each.host;
      if (each.kind == SumMove::Kind::add) add(rank, {{each.device, host, each.count}});
      for (int64_t chunk = 0; chunk < each.count / chunk_floats; ++chunk) {
        if (each.kind == SumMove::Kind::spill) at(rank, host, chunk) = at(rank, each.device, chunk);
        if (each.kind == SumMove::Kind::fetch) at(rank, each.device, chunk) = at(rank, host, chunk);
      }
    }
  }

  void run_slots(int rank) {
    const Plan& plan = plans_[rank];
    for (const Lane& lane : plan.lanes) {
      for (const SlotRun& run : lane.slots) {
        for (int64_t chunk = 0; chunk < plan.flat.chunks; ++chunk)
          at(rank, run.sums, chunk) = fmt::to_string(run.slot);
        add(rank, run.additions);
        move(rank, run.moves);
      }
    }
  }

  void send(int rank, const Transfer& transfer) {
    sent_bytes_[rank] += transfer.bytes;
    auto& message = mail_[{rank, transfer.peer}].emplace_back();
    for (int64_t chunk = 0; chunk < transfer.bytes / chunk_bytes; ++chunk) {
      message.push_back(at(rank, transfer.offset, chunk));
    }
  }

  void receive(int rank, const Transfer& transfer) {
    auto& queue = mail_[{transfer.peer, rank}];
    REQUIRE((!queue.empty() && std::ssize(queue.front()) * chunk_bytes == transfer.bytes));
    for (int64_t chunk = 0; chunk < std::ssize(queue.front()); ++chunk) {
      at(rank, transfer.offset, chunk) = queue.front()[chunk];
    }
    queue.pop_front();
  }

  void reduce(size_t round) {
    for (int rank = 0; rank < ranks(); ++rank) {
      move(rank, bucket(rank).reduce.at(round).fetches);
      for (const Transfer& transfer : bucket(rank).reduce.at(round).sends) send(rank, transfer);
    }
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const Transfer& transfer : bucket(rank).reduce[round].receives) receive(rank, transfer);
      add(rank, bucket(rank).reduce[round].additions);
    }
  }

  void update(int rank) {
    const Bucket& own = bucket(rank);
    for (int64_t i = 0; i < own.own_chunks.size(); ++i) {
      const int64_t chunk = own.own_chunks.begin + i;
      at(rank, plans_[rank].variables, chunk) =
          fmt::format("{}: {}", chunk, at(rank, own.totals, i));
    }
  }

  void gather(size_t round) {
    const auto transfer = [&](int rank, const GatherRound::Part& part) {
      return Transfer{part.peer, plans_[rank].variables + part.chunks.begin * chunk_bytes,
                      part.chunks.size() * chunk_bytes};
    };
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& part : bucket(rank).gather.at(round).sends) send(rank, transfer(rank, part));
    }
    for (int rank = 0; rank < ranks(); ++rank) {
      for (const auto& part : bucket(rank).gather[round].receives)
        receive(rank, transfer(rank, part));
    }
  }

  std::vector<Plan> plans_;
  size_t bucket_ = 0;
  std::vector<std::map<int64_t, std::string>> memory_;
  std::map<std::pair<int, int>, std::deque<std::vector<std::string>>> mail_;
  std::vector<int64_t> sent_bytes_;
};

}  // namespace

TEST_CASE("random programs get sound and tight plans") {
  int64_t planned = 0;
  int64_t live = 0;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    INFO("seed " << seed);
    const Program program = random_program(seed);
    const ProgramPlan plan = plan_program(program, cpu_model());
    CHECK_NOTHROW(verify(plan, program, cpu_model()));
    CHECK(plan.bytes >= plan.peak_live_bytes);
    CHECK(plan.bytes <= plan.peak_live_bytes + plan.peak_live_bytes / 10);
    planned += plan.bytes;
    live += plan.peak_live_bytes;
  }
  CHECK(planned < live + live / 50);
}

TEST_CASE("the verifier catches planted faults") {
  Program program;
  // With so many rows, their sum takes a workspace.
  const ValueId x = program.feed("x", {{4096, 64}});
  const ValueId a = program.apply(ops::tanh(), {x});
  const ValueId b = program.apply(ops::relu(), {a});
  const ValueId sum = program.apply(ops::add(), {x, b});
  const ValueId total = program.apply(ops::sum_rows(), {sum});
  ProgramPlan plan = plan_program(program, cpu_model());
  std::vector<int64_t>& offsets = plan.value_offsets;
  CHECK(offsets[b] == offsets[a]);  // in place, since nothing else reads that
  CHECK(offsets[a] != offsets[x]);

  std::string fault = "overwritten";
  SECTION("an output on an input that the op may not overwrite") {
    offsets[total] = offsets[sum];
  }
  SECTION("an output beside the start of one that it may") {
    plan.bytes += arena_alignment;
    offsets[b] = offsets[a] + arena_alignment;
  }
  SECTION("a value on one that is needed later") {
    offsets[b] = offsets[x];
  }
  SECTION("a partial overlap") {
    offsets[b] = offsets[x] + arena_alignment;
  }
  SECTION("a workspace on an input") {
    plan.workspace_offsets[3] = offsets[sum];
  }
  SECTION("too small an area") {
    --plan.bytes, fault = "inside";
  }
  SECTION("a misaligned value") {
    offsets[x] += 4, fault = "aligned";
  }
  CHECK_THROWS_WITH(verify(plan, program, cpu_model()), mentions(fault));
}

TEST_CASE("the verifier refuses a node that reads the other memory") {
  Program program;
  const ValueId x = program.feed("x", {{4, 4}});
  program.value(program.apply(ops::relu(), {x})).on_host = true;
  CHECK_THROWS_WITH(verify(plan_program(program, cpu_model()), program, cpu_model()),
                    mentions("only a transfer"));
}

TEST_CASE("outputs and carried values last until the end") {
  Program program;
  const ValueId kept = program.feed("state", {{100, 64}});
  const ValueId early = program.apply(ops::tanh(), {kept});
  const ValueId next = program.apply(ops::tanh(), {program.apply(ops::relu(), {early})});
  const ProgramPlan careless = plan_program(program, cpu_model());
  SECTION("an output") {
    program.output("early", early);
  }
  SECTION("a carry") {
    program.carry(kept, next);
  }
  CHECK_THROWS_WITH(verify(careless, program, cpu_model()), mentions("overwritten"));
  CHECK_NOTHROW(verify(plan_program(program, cpu_model()), program, cpu_model()));
}

TEST_CASE("each phase exchanges just what it moves") {
  using Role = Variable::Role;
  const Shape shape{2 * chunk_floats};
  Graph graph{.variables = {{"second", shape, Role::parameter, {}, make_optimizer("adam")},
                            {"both", shape, Role::statistic, {}, ops::blend(0, 1)},
                            {"fixed", shape, Role::constant},
                            {"first", shape, Role::parameter, {}, make_optimizer("adam")}},
              .slots = 2,
              .phases = {Phase(), Phase()}};
  const auto contribute = [&](size_t phase, VariableId id) {
    Program& program = graph.phases[phase].program;
    program.contribute(id, program.apply(ops::fill(shape, 1), {}));
  };
  for (const VariableId id : {3, 1}) contribute(0, id);
  for (const VariableId id : {0, 1}) contribute(1, id);
  const Plan plan = make_plan(graph, cpu_model(), {0, 2, 1});
  CHECK(plan.phases[0].chunks == Range{0, 4});
  CHECK(plan.phases[1].chunks == Range{2, 6});
  CHECK(plan.phases[1].parameter_chunks == Range{4, 6});
  CHECK(plan.flat.variables[2].begin == plan.flat.floats());

  contribute(1, 3);
  CHECK_THROWS_WITH(make_plan(graph, cpu_model(), {0, 2, 1}), mentions("one phase owns"));
}

TEST_CASE("the verifier checks a rank's regions") {
  const Graph graph = filled_graph(4, 2);
  Plan plan = make_plan(graph, cpu_model(), {0, 2, 1});
  SECTION("regions that overlap") {
    plan.regions[2].offset = plan.regions[0].offset;
  }
  SECTION("a receive past its region") {
    plan.phases[0].buckets[0].reduce[0].receives[0].bytes *= 2;
  }
  SECTION("sums across two regions") {
    plan.lanes[0].slots[0].sums += arena_alignment;
  }
  CHECK_THROWS_WITH(verify(plan, graph, cpu_model()), mentions("region"));
}

TEST_CASE("every rank ends with the same tree of sums, for any ranks and threads") {
  for (const int64_t slots : {1, 2, 3, 5, 6, 8, 12, 13, 24}) {
    const Graph graph = filled_graph(slots, 5);
    const std::string tree = tree_text({0, slots});
    for (int ranks = 1; ranks <= 9; ++ranks) {
      for (int streams = 1; streams <= 3; ++streams) {
        INFO(slots << " slots, " << ranks << " ranks, " << streams << " streams");
        Rehearsal rehearsal(graph, ranks, streams);
        for (int i = 0; i < 5 * ranks; ++i)
          REQUIRE(rehearsal.variable(i / 5, i % 5) == fmt::format("{}: {}", i % 5, tree));
      }
    }
  }
}

TEST_CASE("spilled sums keep the tree, for any slots, ranks and buffers") {
  for (const int64_t slots : {2, 3, 4, 7, 8, 13, 24, 37, 64}) {
    const Graph graph = filled_graph(slots, 11);
    const std::string tree = tree_text({0, slots});
    for (const int ranks : {1, 2, 3, 4, 5, 7}) {
      for (const int buffers : {2, 3, 4}) {
        INFO(slots << " slots, " << ranks << " ranks, " << buffers << " buffers");
        Rehearsal rehearsal(graph, ranks, 2, cuda_model(), buffers);
        for (int i = 0; i < 11 * ranks; ++i)
          REQUIRE(rehearsal.variable(i / 11, i % 11) == fmt::format("{}: {}", i % 11, tree));
      }
    }
  }
}

TEST_CASE("spilled sums keep the tree in each bucket") {
  const int ranks = GENERATE(1, 2, 3);
  Rehearsal rehearsal(filled_graph(20, 70, 3), ranks, 1, cuda_model(), 2);
  CHECK(rehearsal.bucket_count() == 3);
  for (int i = 0; i < 210 * ranks; ++i) {
    REQUIRE(rehearsal.variable(i / 210, i % 210) ==
            fmt::format("{}: {}", i % 210, tree_text({0, 20})));
  }
}

TEST_CASE("with two buffers, a device's memory does not grow with the slots") {
  constexpr int64_t chunks = 1024;
  constexpr int64_t bytes = chunks * chunk_floats * 4;
  for (const int64_t slots : {16, 64, 100, 1000}) {
    const Graph graph = filled_graph(slots, chunks);
    for (const int ranks : {1, 2, 3, 7}) {
      for (int rank = 0; rank < ranks; ++rank) {
        INFO(slots << " slots, rank " << rank << " of " << ranks);
        const Plan plan =
            make_plan(graph, cuda_model(), {.rank = rank, .ranks = ranks, .most_sum_buffers = 2});
        const int needed = buffers_needed(plan.slots, slots);
        CHECK(bytes_for(plan, "gradients") == std::min(needed, 2) * bytes);
        CHECK(plan.spills.host_bytes == std::max(needed - 2, 0) * bytes);
        // Recursive halving receives half of a sum.
        CHECK(bytes_for(plan, "exchange") < bytes / 4 + (ranks == 2 ? bytes / 2 : 0));
      }
    }
  }
}

TEST_CASE("without spilling, a lane has as few buffers as its subtrees allow") {
  for (int64_t slots = 1; slots <= 70; ++slots) {
    INFO(slots);
    const Graph graph = filled_graph(slots, 1);
    const auto buffers = [&](const Placement& placement) {
      return bytes_for(make_plan(graph, cpu_model(), placement), "gradients") / (4 * chunk_floats);
    };
    // No order of evaluation takes fewer than the tree's Strahler number.
    CHECK(buffers({}) == std::ilogb(slots) + 1);
    if (slots % 4 == 0) CHECK(buffers({.streams = 4}) == int64_t{4} * (std::ilogb(slots / 4) + 1));
    if (slots >= 3) CHECK(buffers({1, 3}) == buffers_needed(share_of({0, slots}, 3, 1), slots));
  }
}

TEST_CASE("moves cost time only where no slot hides them") {
  // Eight slots spill three sums. If those hide, only the last slot's two additions are left.
  CHECK(spilling_seconds({0, 8}, 8, 2, 100, 1) == 2);
  CHECK(spilling_seconds({0, 8}, 8, 2, 0, 1) == 6);
  CHECK(spilling_seconds({0, 8}, 8, 3, 0, 1) == 2);
  CHECK(spilling_seconds({0, 8}, 8, 4, 0, 1) == 0);
}

TEST_CASE("the verifier follows each partial sum") {
  const Graph graph = filled_graph(24, 6);
  Plan plan = make_plan(graph, cuda_model(), {.rank = 1, .ranks = 3, .most_sum_buffers = 2});
  std::vector<SlotRun>& slots = plan.lanes[0].slots;
  SlotRun& spilling =
      *std::ranges::find_if(slots, [](const SlotRun& run) { return run.sets_mark.has_value(); });
  ReduceRound& round = plan.phases[0].buckets[0].reduce[0];
  std::string fault;
  SECTION("a sum that is not spilled") {
    spilling.moves.clear(), fault = "overwritten before it is used";
  }
  SECTION("a slot that does not wait for a spill") {
    for (SlotRun& run : slots) run.follows_mark.reset();
    fault = "waits for the moves";
  }
  SECTION("too small a spill area") {
    --plan.spills.host_bytes, fault = "inside the spill area";
  }
  SECTION("a piece that is not fetched") {
    round.fetches.erase(round.fetches.begin()), fault = "read where it lies";
  }
  SECTION("messages that change places") {
    std::swap(round.sends[0].offset, round.sends[1].offset), fault = "its receiver expects";
  }
  SECTION("another order of additions") {
    std::swap(round.receives[0].offset, round.receives.back().offset), fault = "joins siblings";
  }
  SECTION("an addition that is left out") {
    round.additions.pop_back(), fault = "overwritten before it is used";
  }
  CHECK_THROWS_WITH(verify(plan, graph, cuda_model()), mentions(fault));
}

TEST_CASE("a rank's peers are known before its plan") {
  const int64_t slots = GENERATE(2, 6, 8);
  const int ranks = GENERATE(1, 2, 3, 4, 8);
  for (int rank = 0; rank < ranks; ++rank) {
    const Plan plan = make_plan(filled_graph(slots, 16), cuda_model(), {rank, ranks, 1});
    const Bucket& bucket = plan.phases[0].buckets[0];
    std::set<int> used;
    for (const ReduceRound& round : bucket.reduce) {
      for (const Transfer& send : round.sends) used.insert(send.peer);
    }
    for (const GatherRound& round : bucket.gather) {
      for (const GatherRound::Part& part : round.sends) used.insert(part.peer);
    }
    CHECK(exchange_peers(rank, ranks, slots) == std::vector<int>(used.begin(), used.end()));
  }
}

TEST_CASE("buckets keep the tree") {
  const Graph graph = filled_graph(6, 70, 3);
  const int lanes = GENERATE(1, 2, 4);
  for (const int ranks : {2, 3, 4, 7}) {
    Rehearsal rehearsal(graph, ranks, lanes, cuda_model());
    CHECK(rehearsal.bucket_count() == 3);
    for (int i = 0; i < 210 * ranks; ++i) {
      REQUIRE(rehearsal.variable(i / 210, i % 210) ==
              fmt::format("{}: {}", i % 210, tree_text({0, 6})));
    }
  }
}

TEST_CASE("a bucket leaves once its sums are no longer written or read") {
  Graph graph = filled_graph(2, 70, 3);
  Plan plan = make_plan(graph, cuda_model(), {0, 2, 1});
  CHECK(plan.phases[0].buckets[0].chunks == Range{140, 210});
  CHECK(plan.phases[0].buckets[0].ready_after == 1);
  CHECK(plan.phases[0].buckets[1].ready_after == 2);
  plan.phases[0].buckets[1].ready_after = 1;
  CHECK_THROWS_WITH(verify(plan, graph, cuda_model()), mentions("being exchanged"));

  graph.phases[0].program.apply(ops::relu(), {graph.phases[0].program.contributions()[0].value});
  CHECK(make_plan(graph, cuda_model(), {0, 2, 1}).phases[0].buckets.size() == 1);
}

TEST_CASE("a program waits for each bucket's gather where it first reads from it") {
  Graph graph{.slots = 2, .phases = {Phase()}};
  Program& program = graph.phases[0].program;
  const Shape shape{70 * chunk_floats};
  for (VariableId id = 0; id < 3; ++id) {
    graph.variables.push_back({.name = "w", .shape = shape, .rule = make_optimizer("adam")});
    program.apply(ops::relu(), {program.read(id, shape)});
  }
  for (const VariableId id : {2, 1, 0})
    program.contribute(id, program.apply(ops::fill(shape, 1), {}));
  Plan plan = make_plan(graph, cuda_model(), {0, 2, 1});
  PhasePlan& phase = plan.phases[0];
  REQUIRE(phase.segments.size() == 5);
  for (int64_t i = 0; i < 3; ++i) {
    CHECK(phase.segments[i].nodes.begin == i);
    CHECK(phase.segments[i].marks == std::vector{phase.buckets[2 - i].mark});
  }
  std::swap(phase.segments[1].marks, phase.segments[2].marks);
  CHECK_THROWS_WITH(verify(plan, graph, cuda_model()), mentions("being gathered"));
}

TEST_CASE("equal shares move a ring all-reduce's bytes, and share out the optimizer's state") {
  const Graph graph = filled_graph(64, 16);
  const int64_t bytes = 16 * chunk_floats * 4;
  CHECK(Rehearsal(graph, 8, 2).sent_bytes(3) == 2 * bytes * 7 / 8);

  const Plan plan = make_plan(graph, cpu_model(), {3, 8, 1});
  CHECK(bytes_for(plan, "optimizer state") == 2 * bytes / 8);
  CHECK(bytes_for(plan, "gradients") == 4 * bytes);  // log2(8 slots) + 1
}

TEST_CASE("a gradient that arrives through a second output is an error, and is not dropped") {
  const bool has_first_too = GENERATE(false, true);
  Program program;
  const ValueIds inputs{program.read(0, {2, 4}), program.read(1, {4}), program.read(2, {4})};
  const ValueIds outputs = program.apply_all(ops::batch_norm(1e-5F), inputs);
  ValueId result = program.apply(ops::reshape({1, 4}), {outputs[1]});
  if (has_first_too) {
    const ValueId first = program.apply(ops::reshape({1, 8}), {outputs[0]});
    result = program.apply(ops::concat(), {result, first});
  }
  CHECK_THROWS_WITH(
      differentiate(program, result, result, inputs, ops::add()),
      "the op batch_norm has no gradient for its output 1, on which the result depends");
}
