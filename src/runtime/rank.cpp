#include "convoy/runtime/rank.h"

namespace convoy {

static_assert(transport_check_bytes <= chunk_floats * sizeof(float), "any buffer of sums will do");

Rank::Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine,
           Communicator& all_ranks, Transport& own_transport)
    : graph(job_graph),
      plan(own_plan),
      engine(own_engine),
      ranks(all_ranks),
      transport(own_transport) {
  const int64_t scalars = arena_alignment;
  engine.reserve_uploads(checked_mul(feed_bytes(graph.train), plan.slots.size()) + scalars);
  arena = engine.reserve(plan.arena_bytes);

  std::vector<int> peers;
  for (const GatherRound& round : plan.buckets[0].gather) {
    for (const GatherRound::Part& part : round.sends) peers.push_back(part.peer);
  }
  check_transport(transport, engine, ranks, peers, bytes(plan.lanes[0].first_sums));
}

}  // namespace convoy
