// Views in the planner: what shares memory, for how long, and what the verifier makes of faults.
#include "convoy/graph/views.h"

#include "convoy/base/text.h"
#include "convoy/ops/ops.h"
#include "convoy/plan/program_plan.h"
#include "convoy/plan/work.h"
#include "support/catch.h"

using namespace convoy;

namespace {

class Views {
 protected:
  ProgramPlan verified_plan() const {
    ProgramPlan plan = plan_program(program, cpu_model());
    verify(plan, program, cpu_model());
    return plan;
  }

  bool is_shared(ValueId view) const {
    return shared_view_offset(program, *program.producer(view)).has_value();
  }

  ValueId result(const OpPtr& op, const ValueIds& inputs) {
    const ValueId y = program.apply(op, inputs);
    program.output(fmt::to_string(y), y);
    return y;
  }

  Program program;
  ValueId x = program.feed("x", {{16, 32}});
};

}  // namespace

TEST_CASE_METHOD(Views, "views lie in their input, and cost no command") {
  const ValueId flat = result(ops::reshape({512}), {x});
  const ValueId half = result(ops::slice(0, {256, 512}), {flat});
  ops::fuse_views(program);
  const ProgramPlan plan = verified_plan();
  CHECK(plan.value_offsets[flat] == plan.value_offsets[x]);
  CHECK(plan.value_offsets[half] == plan.value_offsets[x] + 1024);
  CHECK(plan.bytes == program.type(x).bytes());
  CHECK(measure_commands(program, cuda_model()).empty());
  for (const Node& node : program.nodes()) CHECK(launched_bytes(program, node, cuda_model()) == 0);
}

TEST_CASE_METHOD(Views, "an op works in place only once no view of that memory is needed") {
  const ValueId flat = program.apply(ops::reshape({512}), {x});
  const ValueId early = result(ops::relu(), {x});
  const ValueId late = result(ops::relu(), {flat});
  ProgramPlan plan = verified_plan();
  std::vector<int64_t>& offsets = plan.value_offsets;
  CHECK(offsets[early] != offsets[x]);
  CHECK(offsets[late] == offsets[x]);

  SECTION("the verifier catches a write under a live view") {
    std::swap(offsets[early], offsets[late]);
    CHECK_THROWS_WITH(verify(plan, program, cpu_model()), mentions("overwritten"));
  }
  SECTION("the verifier catches a view in the wrong place") {
    offsets[flat] = offsets[early];
    CHECK_THROWS_WITH(verify(plan, program, cpu_model()), mentions("a view lies"));
  }
}

TEST_CASE_METHOD(Views, "an op does not overwrite one of two views that overlap") {
  const ValueId upper = program.apply(ops::slice(0, {0, 12}), {x});
  const ValueId lower = program.apply(ops::slice(0, {4, 16}), {x});
  const ValueId sum = result(ops::add(), {lower, upper});
  ops::fuse_views(program);
  CHECK((is_shared(upper) && is_shared(lower)));
  CHECK(verified_plan().bytes == program.type(x).bytes() + program.type(sum).bytes());
}

TEST_CASE_METHOD(Views, "a view of a variable takes no memory, and is never overwritten") {
  const ValueId flat = program.apply(ops::reshape({512}), {program.read(0, {16, 32})});
  const ValueId y = result(ops::relu(), {flat});
  const ProgramPlan plan = verified_plan();
  CHECK(plan.value_offsets[flat] == not_placed);
  CHECK(plan.value_offsets[y] != not_placed);
}

TEST_CASE_METHOD(Views, "some views are copies") {
  ValueId view = no_value;
  SECTION("one that would be misaligned") {
    view = result(ops::slice(0, {1, 16}), {x});
  }
  SECTION("a small part") {
    view = result(ops::slice(0, {0, 2}), {x});
  }
  SECTION("a contribution") {
    view = program.apply(ops::reshape({512}), {x});
    program.contribute(0, view);
  }
  SECTION("one of a contribution") {
    const ValueId gradient = program.apply(ops::relu(), {x});
    program.contribute(0, gradient);
    view = result(ops::reshape({512}), {gradient});
  }
  SECTION("a result that a carry would overwrite") {
    view = result(ops::reshape({512}), {x});
    program.carry(x, program.apply(ops::relu(), {x}));
  }
  ops::fuse_views(program);
  CHECK(program.producer(view)->op->traits().view_start.has_value());
  CHECK(!is_shared(view));
  verified_plan();
}
