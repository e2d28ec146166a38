#include "updater.h"

#include "convoy/base/clock.h"
#include "sum_mover.h"

namespace convoy {
namespace {

std::vector<Message> messages_of(const Rank& rank, const std::vector<Transfer>& transfers) {
  return transformed(transfers, [&](const Transfer& transfer) {
    return Message{transfer.peer, rank.bytes(transfer.offset), transfer.bytes};
  });
}

}  // namespace

void ExchangeClock::exchange(const Rank& rank, const MessageRound& round) {
  if (!is_on) return rank.transport.exchange(round.sends, round.receives);
  rank.engine.wait();
  const Stopwatch watch;
  rank.transport.exchange(round.sends, round.receives);
  rank.engine.wait();
  seconds += watch.seconds();
}

Gatherer::Gatherer(const Rank& rank, std::span<const Bucket> buckets, int64_t offset,
                   int64_t floats_per_chunk, Range chunks)
    : rank_(rank), rounds_(chunks.empty() ? 0 : buckets[0].gather.size()) {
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
    for (const Bucket& bucket : buckets) {
      add(bucket.gather.at(i).sends, rounds_[i].sends);
      add(bucket.gather.at(i).receives, rounds_[i].receives);
    }
    rank.transport.reserve(rounds_[i].sends, rounds_[i].receives);
  }
}

void Gatherer::enqueue(ExchangeClock& clock) const {
  for (const MessageRound& round : rounds_) clock.exchange(rank_, round);
}

Updater::Updater(const Rank& rank, size_t phase, ExchangeClock& clock, bool is_hosts)
    : rank_(rank),
      clock_(clock),
      phase_(rank.graph.phases[phase]),
      plan_(rank.plan.phases[phase]),
      writer_(rank, phase),
      scale_terms_(rank.engine.prepare(writer_.scale_terms())),
      square_gatherer_(rank, plan_.buckets, plan_.chunk_squares, norm_floats_per_chunk,
                       writer_.norm_chunks()),
      divisor_gatherer_(rank, plan_.buckets, plan_.divisor, norm_floats_per_chunk,
                        writer_.divisor_chunk()),
      part_sums_(rank.engine.prepare(writer_.part_sums())),
      update_(writer_.updates()),
      averages_(rank.engine.prepare(writer_.averages())) {
  if (!is_hosts) scale_ = writer_.scale();
  if (rank.host && rank.host->plan.flat.variable_bytes > 0) {
    host_ = std::make_unique<Updater>(*rank.host, phase, clock, true);
  }
  for (const Bucket& bucket : plan_.buckets) buckets_.push_back(prepare(bucket));
}

Updater::PreparedBucket Updater::prepare(const Bucket& bucket) const {
  const Plan& plan = rank_.plan;
  SumMover mover(rank_);
  PreparedBucket prepared{
      .own_additions = &rank_.engine.prepare(commands_of(rank_, bucket.additions)),
      .own_moves = mover.prepare(bucket.moves),
      .gatherer = {rank_, {&bucket, 1}, plan.variables, chunk_floats, {0, plan.flat.chunks}},
      .roundings = &rank_.engine.prepare(roundings_of(rank_, bucket.floats()))};
  for (const ReduceRound& round : bucket.reduce) {
    const MessageRound messages{messages_of(rank_, round.sends),
                                messages_of(rank_, round.receives)};
    rank_.transport.reserve(messages.sends, messages.receives);
    prepared.rounds.push_back({mover.prepare(round.fetches), messages,
                               &rank_.engine.prepare(commands_of(rank_, round.additions))});
  }
  return prepared;
}

void Updater::rehearse() const {
  for (const PreparedBucket& bucket : buckets_) {
    rank_.engine.rehearse(exchange_stream, *bucket.own_additions);
  }
  scale_->rehearse(exchange_stream);
  update_.rehearse(exchange_stream);
  for (const Sequence* sequence : {&scale_terms_, &averages_}) {
    rank_.engine.rehearse(exchange_stream, *sequence);
  }
}

void Updater::enqueue_sum(size_t bucket) {
  Engine& engine = rank_.engine;
  const PreparedBucket& prepared = buckets_[bucket];
  for (int lane = 0; lane < std::ssize(rank_.plan.lanes); ++lane)
    engine.order(lane, exchange_stream);
  engine.enqueue(exchange_stream, *prepared.own_additions);
  prepared.own_moves.run(exchange_stream);
  for (const PreparedRound& round : prepared.rounds) {
    round.fetches.run(exchange_stream);
    clock_.exchange(rank_, round.messages);
    engine.enqueue(exchange_stream, *round.additions);
  }
}

void Updater::enqueue_squares() {
  rank_.engine.enqueue(exchange_stream, scale_terms_);
  square_gatherer_.enqueue(clock_);
  divisor_gatherer_.enqueue(clock_);
  rank_.engine.enqueue(exchange_stream, part_sums_);
}

void Updater::enqueue_results() {
  update_.run(exchange_stream);
  for (int64_t i = std::ssize(buckets_) - 1; i >= 0; --i) {
    buckets_[i].gatherer.enqueue(clock_);
    rank_.engine.enqueue(exchange_stream, *buckets_[i].roundings);
    rank_.engine.set_mark(exchange_stream, plan_.buckets[i].mark);
  }
  rank_.engine.enqueue(exchange_stream, averages_);
}

void Updater::enqueue_update(int64_t step) {
  Engine& engine = rank_.engine;
  enqueue_squares();
  if (host_) {
    host_->enqueue_sum(0);
    host_->enqueue_squares();
    rank_.host->engine.wait();
  }
  scalars_ = phase_.scalars_at(step);
  engine.upload(exchange_stream, rank_.bytes(plan_.scalars), &scalars_, sizeof scalars_);
  scale_->run(exchange_stream);
  enqueue_results();
  if (host_) {
    host_->enqueue_results();
    rank_.host->engine.wait();
  }
}

}  // namespace convoy
