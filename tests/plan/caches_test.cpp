// Variables that a program updates in place, as attention does its caches.
#include "convoy/base/error.h"
#include "convoy/ops/decoding.h"
#include "convoy/ops/ops.h"
#include "convoy/plan/plan.h"
#include "support/catch.h"

using namespace convoy;

TEST_CASE("a cache is written where it lies, and only if nothing else can see that") {
  const Shape shape{1, 4096, 8};
  Graph graph{.variables = {{"cache", shape, Variable::Role::state}}};
  Program& program = graph.sample;
  const ValueId cache = program.read(0, shape);
  const ValueId x = program.feed("x", {{1, 1, 8}});
  const ValueId position = program.feed("position", {{1}, DType::i32});
  program.apply(ops::write_cache(), {cache, x, position});
  CHECK(make_plan(graph, cpu_model(), {}).activation_bytes == 2 * arena_alignment);

  SECTION("a second reader is caught") {
    program.apply(ops::relu(), {cache});
  }
  SECTION("a weight is no cache") {
    graph.variables[0].role = Variable::Role::parameter;
  }
  CHECK_THROWS_AS(make_plan(graph, cpu_model(), {}), Error);
}
