#include "convoy/exec/rank.h"

namespace convoy {

Rank::Rank(const Graph& job_graph, const Plan& own_plan, Engine& own_engine,
           Communicator& all_ranks, Transport& own_transport, Engine* host_engine)
    : graph(job_graph),
      plan(own_plan),
      engine(own_engine),
      ranks(all_ranks),
      transport(own_transport) {
  engine.reserve_marks(plan.marks);
  engine.reserve_recordings(plan.recorded_launches);
  arena = engine.reserve(plan.arena_bytes);
  if (plan.spills.host_bytes > 0) spill_area = engine.reserve_spill_area(plan.spills.host_bytes);
  if (!plan.host) return;
  ensure(host_engine != nullptr, "a plan that uses the host has an engine for it");
  host_transport = make_direct_transport(*host_engine, ranks);
  host = std::make_unique<Rank>(graph, *plan.host, *host_engine, ranks, *host_transport);
}

}  // namespace convoy
