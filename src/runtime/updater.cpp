#include "updater.h"

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/update.h"

namespace convoy {
namespace {

static_assert(chunk_floats == kernels::rows_per_chunk * norm_floats_per_chunk);

/// The chunks whose squares make up the gradient norm: none without clipping.
Range clipped_chunks(const Rank& rank) {
  return rank.graph.max_gradient_norm > 0 ? rank.plan.flat.parameter_chunks : Range();
}

std::vector<Message> messages_of(const Rank& rank, const std::vector<Transfer>& transfers) {
  std::vector<Message> messages;
  messages.reserve(transfers.size());
  for (const Transfer& transfer : transfers) {
    messages.push_back({transfer.peer, rank.bytes(transfer.offset), transfer.bytes});
  }
  return messages;
}

/// Squares are summed per chunk, and chunks in order, so the norm does not depend on the ranks.
std::vector<Command> square_commands(const Rank& rank) {
  std::vector<Command> commands;
  const Range clipped = clipped_chunks(rank);
  for (const Bucket& bucket : rank.plan.buckets) {
    const Range chunks = intersect(bucket.own_chunks, clipped);
    if (chunks.empty()) continue;
    const kernels::SumChunks<kernels::Squares> squares{
        .terms = {rank.floats(bucket.totals,
                              (chunks.begin - bucket.own_chunks.begin) * chunk_floats)},
        .rows = chunks.size() * kernels::rows_per_chunk,
        .columns = norm_floats_per_chunk,
        .partials = rank.floats(rank.plan.norm_sums,
                                (chunks.begin - clipped.begin) * norm_floats_per_chunk)};
    commands.emplace_back(
        map_command(squares, chunks.size(), norm_floats_per_chunk, kernels::rows_per_chunk));
  }
  return commands;
}

std::vector<Command> clip_commands(const Rank& rank, kernels::UpdateScalars* scalars) {
  const int64_t chunks = clipped_chunks(rank).size();
  if (chunks == 0) return {};
  constexpr int64_t width = norm_floats_per_chunk;
  float* total = rank.floats(rank.plan.norm_sums, chunks * width);
  const kernels::SumRows sum{rank.floats(rank.plan.norm_sums), chunks, width, 0, total, width, 1};
  return {
      map_command(sum, 1, width, chunks),
      map_command(kernels::ClipScale{total, width, rank.graph.max_gradient_norm, scalars}, 1, 1)};
}

void add_updates(const Rank& rank, const Bucket& bucket, const kernels::UpdateScalars* scalars,
                 std::vector<Command>& commands) {
  const Plan& plan = rank.plan;
  const Range own = bucket.own_floats();
  for (size_t id = 0; id < rank.graph.variables.size(); ++id) {
    const Range part = intersect(plan.flat.variables[id], own);
    if (part.empty()) continue;
    const Variable& variable = rank.graph.variables[id];
    UpdateBuffers buffers{.count = part.size(),
                          .values = rank.floats(plan.variables, part.begin),
                          .totals = rank.floats(bucket.totals, part.begin - own.begin),
                          .scalars = scalars};
    for (size_t i = 0; i < variable.rule->state_names().size(); ++i) {
      buffers.state.push_back(
          rank.floats(plan.state[i], bucket.state_position + part.begin - own.begin));
    }
    commands.emplace_back(variable.rule->lower(buffers)).label = "the update of " + variable.name;
  }
}

std::vector<Command> update_commands(const Rank& rank) {
  auto* scalars = reinterpret_cast<kernels::UpdateScalars*>(rank.bytes(rank.plan.scalars));
  std::vector<Command> commands = clip_commands(rank, scalars);
  for (const Bucket& bucket : rank.plan.buckets) add_updates(rank, bucket, scalars, commands);
  return commands;
}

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

Gatherer::Gatherer(const Rank& rank, int64_t offset, int64_t floats_per_chunk, Range chunks)
    : rank_(rank), rounds_(chunks.empty() ? 0 : rank.plan.buckets[0].gather.size()) {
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
    for (const Bucket& bucket : rank.plan.buckets) {
      add(bucket.gather.at(i).sends, rounds_[i].sends);
      add(bucket.gather.at(i).receives, rounds_[i].receives);
    }
    rank.transport.reserve(rounds_[i].sends, rounds_[i].receives);
  }
}

void Gatherer::enqueue() const {
  for (const MessageRound& round : rounds_) rank_.transport.exchange(round.sends, round.receives);
}

Updater::Updater(const Rank& rank)
    : rank_(rank),
      squares_(rank.engine.prepare(square_commands(rank))),
      square_gatherer_(rank, rank.plan.norm_sums, norm_floats_per_chunk, clipped_chunks(rank)),
      update_(rank.engine.prepare(update_commands(rank))),
      variable_gatherer_(rank, rank.plan.variables, chunk_floats, {0, rank.plan.flat.chunks}) {
  for (const Bucket& bucket : rank.plan.buckets) {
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
  engine.enqueue(exchange_stream, squares_);
  square_gatherer_.enqueue();
  scalars_ = rank_.graph.scalars_at(step);
  engine.upload(exchange_stream, rank_.bytes(rank_.plan.scalars), &scalars_, sizeof scalars_);
  engine.enqueue(exchange_stream, update_);
  variable_gatherer_.enqueue();
  for (int lane = 0; lane < std::ssize(rank_.plan.lanes); ++lane)
    engine.order(exchange_stream, lane);
}

}  // namespace convoy
