#include "updater.h"

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/update.h"

namespace convoy {
namespace {

static_assert(chunk_floats == kernels::rows_per_chunk * norm_floats_per_chunk);

std::vector<Message> messages_of(const Rank& rank, const std::vector<Transfer>& transfers) {
  std::vector<Message> messages;
  messages.reserve(transfers.size());
  for (const Transfer& transfer : transfers) {
    messages.push_back({transfer.peer, rank.bytes(transfer.offset), transfer.bytes});
  }
  return messages;
}

/// Writes the commands of one phase's update.
struct UpdateWriter {
  const Rank& rank;
  const Phase& phase;
  const PhasePlan& plan;

  kernels::UpdateScalars* scalars() const {
    return reinterpret_cast<kernels::UpdateScalars*>(rank.bytes(plan.scalars));
  }

  /// The chunks whose squares make up the gradient norm: none without clipping.
  Range clipped_chunks() const {
    return phase.max_gradient_norm > 0 ? plan.parameter_chunks : Range();
  }

  Range divisor_chunk() const {
    if (phase.divisor == no_variable) return {};
    const int64_t chunk = rank.plan.flat.variables[phase.divisor].begin / chunk_floats;
    return {chunk, chunk + 1};
  }

  /// What this rank knows of the gradients' scale. Squares are summed per chunk, and chunks in
  /// order, so the norm does not depend on the ranks.
  std::vector<Command> scale_terms() const {
    std::vector<Command> commands;
    const Range clipped = clipped_chunks();
    for (const Bucket& bucket : plan.buckets) {
      const auto total_at = [&](int64_t position) {
        return rank.floats(bucket.totals, position - bucket.own_floats().begin);
      };
      if (!intersect(bucket.own_chunks, divisor_chunk()).empty()) {
        const kernels::CopyColumns copy{
            .x = total_at(rank.plan.flat.variables[phase.divisor].begin),
            .y = rank.floats(plan.divisor)};
        commands.emplace_back(map_command(copy, 1, 1));
      }
      const Range chunks = intersect(bucket.own_chunks, clipped);
      if (chunks.empty()) continue;
      const kernels::SumChunks<kernels::Squares> squares{
          .terms = {total_at(chunks.begin * chunk_floats)},
          .rows = chunks.size() * kernels::rows_per_chunk,
          .columns = norm_floats_per_chunk,
          .partials =
              rank.floats(plan.norm_sums, (chunks.begin - clipped.begin) * norm_floats_per_chunk)};
      commands.emplace_back(
          map_command(squares, chunks.size(), norm_floats_per_chunk, kernels::rows_per_chunk));
    }
    return commands;
  }

  void add_scale(std::vector<Command>& commands) const {
    if (phase.divisor != no_variable) {
      commands.emplace_back(
          map_command(kernels::DivideGradients{rank.floats(plan.divisor), scalars()}, 1, 1));
    }
    const int64_t chunks = clipped_chunks().size();
    if (chunks == 0) return;
    constexpr int64_t width = norm_floats_per_chunk;
    float* total = rank.floats(plan.norm_sums, chunks * width);
    const kernels::SumRows sum{rank.floats(plan.norm_sums), chunks, width, 0, total, width, 1};
    commands.emplace_back(map_command(sum, 1, width, chunks));
    commands.emplace_back(
        map_command(kernels::ClipScale{total, width, phase.max_gradient_norm, scalars()}, 1, 1));
  }

  void add_update(const Bucket& bucket, VariableId id, std::vector<Command>& commands) const {
    const Range own = bucket.own_floats();
    const Range part = intersect(rank.plan.flat.variables[id], own);
    if (part.empty()) return;
    const Variable& variable = rank.graph.variables[id];
    UpdateBuffers buffers{.count = part.size(),
                          .values = rank.floats(rank.plan.variables, part.begin),
                          .totals = rank.floats(bucket.totals, part.begin - own.begin),
                          .scalars = scalars()};
    for (size_t i = 0; i < variable.state_names().size(); ++i) {
      buffers.state.push_back(
          rank.floats(rank.plan.state[i], bucket.state_position + part.begin - own.begin));
    }
    const UpdateRule& rule = phase.rules.contains(id) ? *phase.rules.at(id) : *variable.rule;
    commands.emplace_back(rule.lower(buffers)).label = "the update of " + variable.name;
  }

  std::vector<Command> updates() const {
    std::vector<Command> commands;
    add_scale(commands);
    for (const Bucket& bucket : plan.buckets) {
      for (const Contribution& contribution : phase.program.contributions()) {
        add_update(bucket, contribution.variable, commands);
      }
    }
    return commands;
  }

  /// Every rank keeps all of each average, which saves a second gather.
  std::vector<Command> averages() const {
    std::vector<Command> commands;
    const std::vector<Range>& flat = rank.plan.flat.variables;
    for (const VariableId id : phase.averages) {
      const Variable& average = rank.graph.variables[id];
      const UpdateBuffers buffers{
          .count = flat[id].size(),
          .values = rank.floats(rank.plan.variables, flat[id].begin),
          .totals = rank.floats(rank.plan.variables, flat[average.source].begin),
          .scalars = scalars()};
      commands.emplace_back(average.rule->lower(buffers)).label = "the update of " + average.name;
    }
    return commands;
  }
};

}  // namespace

const Sequence& prepare_additions(const Rank& rank, const std::vector<Addition>& additions) {
  std::vector<Command> commands;
  for (const Addition& addition : additions) {
    float* into = rank.floats(addition.into);
    commands.emplace_back(
        map_command(kernels::Add{into, rank.floats(addition.from), into}, 1, addition.count));
  }
  return rank.engine.prepare(commands);
}

Gatherer::Gatherer(const Rank& rank, const PhasePlan& phase, int64_t offset,
                   int64_t floats_per_chunk, Range chunks)
    : rank_(rank), rounds_(chunks.empty() ? 0 : phase.buckets[0].gather.size()) {
  const auto add = [&](const std::vector<GatherRound::Part>& parts,
                       std::vector<Message>& messages) {
    for (const GatherRound::Part& part : parts) {
      const Range held = intersect(part.chunks, chunks);
      if (held.empty()) continue;
      messages.push_back({part.peer,
                          rank.bytes(offset, (held.begin - chunks.begin) * floats_per_chunk),
                          byte_count({held.size(), floats_per_chunk}, DType::f32)});
    }
  };
  // All buckets have the same rounds, so they travel together.
  for (size_t i = 0; i < rounds_.size(); ++i) {
    for (const Bucket& bucket : phase.buckets) {
      add(bucket.gather.at(i).sends, rounds_[i].sends);
      add(bucket.gather.at(i).receives, rounds_[i].receives);
    }
    rank.transport.reserve(rounds_[i].sends, rounds_[i].receives);
  }
}

void Gatherer::enqueue() const {
  for (const MessageRound& round : rounds_) rank_.transport.exchange(round.sends, round.receives);
}

Updater::Updater(const Rank& rank, const Phase& phase, const PhasePlan& plan)
    : rank_(rank),
      phase_(phase),
      plan_(plan),
      scale_terms_(rank.engine.prepare(UpdateWriter{rank, phase, plan}.scale_terms())),
      square_gatherer_(rank, plan, plan.norm_sums, norm_floats_per_chunk,
                       UpdateWriter{rank, phase, plan}.clipped_chunks()),
      divisor_gatherer_(rank, plan, plan.divisor, norm_floats_per_chunk,
                        UpdateWriter{rank, phase, plan}.divisor_chunk()),
      update_(rank.engine.prepare(UpdateWriter{rank, phase, plan}.updates())),
      variable_gatherer_(rank, plan, rank.plan.variables, chunk_floats, {0, rank.plan.flat.chunks}),
      averages_(rank.engine.prepare(UpdateWriter{rank, phase, plan}.averages())) {
  for (const Bucket& bucket : plan.buckets) {
    PreparedBucket prepared{&prepare_additions(rank, bucket.additions)};
    for (const ReduceRound& round : bucket.reduce) {
      prepared.rounds.push_back(
          {messages_of(rank, round.sends), messages_of(rank, round.receives)});
      rank.transport.reserve(prepared.rounds.back().sends, prepared.rounds.back().receives);
      prepared.additions.push_back(&prepare_additions(rank, round.additions));
    }
    buckets_.push_back(std::move(prepared));
  }
}

void Updater::enqueue_sum(size_t bucket) {
  Engine& engine = rank_.engine;
  const PreparedBucket& prepared = buckets_[bucket];
  for (int lane = 0; lane < std::ssize(rank_.plan.lanes); ++lane)
    engine.order(lane, exchange_stream);
  engine.enqueue(exchange_stream, *prepared.own_additions);
  for (size_t i = 0; i < prepared.rounds.size(); ++i) {
    rank_.transport.exchange(prepared.rounds[i].sends, prepared.rounds[i].receives);
    engine.enqueue(exchange_stream, *prepared.additions[i]);
  }
}

void Updater::enqueue_update(int64_t step) {
  Engine& engine = rank_.engine;
  engine.enqueue(exchange_stream, scale_terms_);
  square_gatherer_.enqueue();
  divisor_gatherer_.enqueue();
  scalars_ = phase_.scalars_at(step);
  engine.upload(exchange_stream, rank_.bytes(plan_.scalars), &scalars_, sizeof scalars_);
  engine.enqueue(exchange_stream, update_);
  variable_gatherer_.enqueue();
  engine.enqueue(exchange_stream, averages_);
  for (int lane = 0; lane < std::ssize(rank_.plan.lanes); ++lane)
    engine.order(exchange_stream, lane);
}

}  // namespace convoy
