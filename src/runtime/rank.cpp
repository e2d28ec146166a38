#include "convoy/runtime/rank.h"

namespace convoy {

Rank::Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine,
           Communicator& all_ranks, Transport& own_transport)
    : graph(job_graph),
      plan(own_plan),
      engine(own_engine),
      ranks(all_ranks),
      transport(own_transport) {
  const int64_t scalars = arena_alignment;
  engine.reserve_uploads(checked_mul(feed_bytes(graph.train), plan.slots.size()) + scalars);

  // The links come first: NCCL allocates for a peer at the first message, and the arena must fit
  // beside that.
  std::vector<int> peers;
  for (const GatherRound& round : plan.buckets[0].gather) {
    for (const GatherRound::Part& part : round.sends) peers.push_back(part.peer);
  }
  if (!peers.empty())
    check_transport(transport, engine, ranks, peers, engine.reserve(plan.link_check_bytes));
  arena = engine.reserve(plan.arena_bytes);
}

}  // namespace convoy
