// Counts this program's calls of operator new.
#include <malloc.h>

#include <atomic>
#include <cstdlib>

#include "convoy/comm/mpi.h"
#include "convoy/engine/cpu.h"
#include "convoy/exec/executor.h"
#include "convoy/exec/variables.h"
#include "convoy/model/model.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

std::atomic<int64_t> allocations = 0;

struct Usage {
  int64_t start_up_allocations;
  int64_t allocations;
  int64_t heap_growth;
};

int64_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

/// What 200 steps take, after some in which the libraries set themselves up.
Usage usage_of_steps(JobSpec job) {
  const int64_t at_first = allocations;
  job.fix_schedule_steps(1000);
  const Graph graph = build_model(job, {{8, 8, 3}, DType::u8, 10}).graph;
  const auto engine = make_cpu_engine(2);
  const auto ranks = connect_ranks();
  const Plan plan = make_plan(graph, engine->model(), {0, 1, 2});
  const auto transport = make_direct_transport(*engine, *ranks);
  const Rank rank(graph, plan, *engine, *ranks, *transport);
  const auto data = synthetic_dataset({8, 8, 3}, 500, 10);
  Loader loader(*data, {500, 192, graph.slots, graph.micro_batch, true, 1 << 16}, plan.slots,
                {0, 300});
  Executor executor(rank);
  VariableStore(rank).initialise();
  for (int64_t step = 0; step < 100; ++step) executor.train_step(step, loader.next());

  const int64_t before = allocations;
  const int64_t heap_before = heap_bytes();
  for (int64_t step = 100; step < 300; ++step) executor.train_step(step, loader.next());
  return {before - at_first, allocations - before, heap_bytes() - heap_before};
}

}  // namespace

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

// A sanitizer's own would not go through the one above.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

TEST_CASE("convoy's own part of a step allocates nothing") {
  const std::string without_onednn =
      edited("\"dense\", units = 10", "\"dropout\"",
             edited("\"conv\", channels = 4, kernel = 3", "\"max_pool\", kernel = 2"));
  const Usage usage = usage_of_steps(
      load_text(without_onednn, {"optimizer.clip_norm=1", "data.augment.flip=true"}));
  CHECK(usage.start_up_allocations > 0);
  CHECK(usage.allocations == 0);
}

TEST_CASE("what oneDNN borrows during a call does not add up") {
  // A leak of one smallest block a call would come to over 100 KiB.
  CHECK(usage_of_steps(load_text(sample_job)).heap_growth < 16384);
}
