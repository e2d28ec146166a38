#include "updater.h"

#include "convoy/kernels/elementwise.h"
#include "convoy/kernels/update.h"

namespace convoy {
namespace {

static_assert(chunk_floats == kernels::rows_per_chunk * norm_floats_per_chunk);

/// The chunks whose squares make up the gradient norm: none without clipping.
int64_t clipped_chunks(const Rank& rank) {
  return rank.graph.max_gradient_norm > 0 ? rank.plan.flat.parameter_chunks : 0;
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
  const Range chunks = intersect(rank.plan.exchange.chunks, {0, clipped_chunks(rank)});
  if (chunks.empty()) return {};
  const kernels::SumChunks<kernels::Squares> squares{
      .terms = {rank.floats(rank.plan.exchange.totals)},
      .rows = chunks.size() * kernels::rows_per_chunk,
      .columns = norm_floats_per_chunk,
      .partials = rank.floats(rank.plan.norm_sums, chunks.begin * norm_floats_per_chunk)};
  return {map_command(squares, chunks.size(), norm_floats_per_chunk, kernels::rows_per_chunk)};
}

std::vector<Command> clip_commands(const Rank& rank, kernels::UpdateScalars* scalars) {
  const int64_t chunks = clipped_chunks(rank);
  if (chunks == 0) return {};
  constexpr int64_t width = norm_floats_per_chunk;
  float* total = rank.floats(rank.plan.norm_sums, chunks * width);
  const kernels::SumRows sum{rank.floats(rank.plan.norm_sums), chunks, width, 0, total, width, 1};
  return {
      map_command(sum, 1, width, chunks),
      map_command(kernels::ClipScale{total, width, rank.graph.max_gradient_norm, scalars}, 1, 1)};
}

std::vector<Command> update_commands(const Rank& rank) {
  const Plan& plan = rank.plan;
  auto* scalars = reinterpret_cast<kernels::UpdateScalars*>(rank.bytes(plan.scalars));
  std::vector<Command> commands = clip_commands(rank, scalars);
  const Range own = plan.exchange.floats();
  for (size_t id = 0; id < rank.graph.variables.size(); ++id) {
    const Range part = intersect(plan.flat.variables[id], own);
    if (part.empty()) continue;
    const UpdateRule& rule = *rank.graph.variables[id].rule;
    UpdateBuffers buffers{.count = part.size(),
                          .values = rank.floats(plan.variables, part.begin),
                          .totals = rank.floats(plan.exchange.totals, part.begin - own.begin),
                          .scalars = scalars};
    for (size_t i = 0; i < rule.state_names().size(); ++i) {
      buffers.state.push_back(rank.floats(plan.state[i], part.begin - own.begin));
    }
    commands.push_back(rule.lower(buffers));
  }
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

Gatherer::Gatherer(const Rank& rank, int64_t offset, int64_t floats_per_chunk, int64_t chunks)
    : rank_(rank) {
  const auto messages_for = [&](const std::vector<GatherRound::Part>& parts) {
    std::vector<Message> messages;
    for (const GatherRound::Part& part : parts) {
      const Range held = intersect(part.chunks, {0, chunks});
      if (held.empty()) continue;
      messages.push_back({part.peer, rank.bytes(offset, held.begin * floats_per_chunk),
                          byte_count({held.size(), floats_per_chunk}, DType::f32)});
    }
    return messages;
  };
  for (const GatherRound& round : rank.plan.exchange.gather) {
    if (chunks > 0) rounds_.push_back({messages_for(round.sends), messages_for(round.receives)});
  }
}

void Gatherer::run() const {
  for (const Round& round : rounds_) {
    rank_.engine.wait();
    rank_.ranks.exchange(round.sends, round.receives);
  }
}

Updater::Updater(const Rank& rank)
    : rank_(rank),
      lane_additions_(prepare_additions(rank, rank.plan.lane_additions)),
      squares_(rank.engine.prepare(square_commands(rank))),
      square_gatherer_(rank, rank.plan.norm_sums, norm_floats_per_chunk, clipped_chunks(rank)),
      update_(rank.engine.prepare(update_commands(rank))),
      variable_gatherer_(rank, rank.plan.variables, chunk_floats, rank.plan.flat.chunks) {
  for (const ReduceRound& round : rank.plan.exchange.reduce) {
    rounds_.push_back({messages_of(rank, round.sends), messages_of(rank, round.receives),
                       &prepare_additions(rank, round.additions)});
  }
}

void Updater::run(int64_t step) {
  Engine& engine = rank_.engine;
  engine.join_streams();
  engine.enqueue(0, lane_additions_);
  for (const Round& round : rounds_) {
    engine.wait();
    rank_.ranks.exchange(round.sends, round.receives);
    engine.enqueue(0, *round.additions);
  }
  engine.enqueue(0, squares_);
  square_gatherer_.run();
  scalars_ = rank_.graph.scalars_at(step);
  engine.upload(0, rank_.bytes(rank_.plan.scalars), &scalars_, sizeof scalars_);
  engine.enqueue(0, update_);
  variable_gatherer_.run();
  engine.wait();
}

}  // namespace convoy
