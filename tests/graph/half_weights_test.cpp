#include "convoy/ops/half_weights.h"

#include "convoy/ops/sequences.h"
#include "convoy/ops/update_rules.h"
#include "convoy/plan/plan.h"
#include "convoy/plan/rewrites.h"
#include "small_graph.h"

namespace convoy {
namespace {

class PartlyFrozen : public SmallGraph {
 protected:
  /// Only `learns.w` has a rule.
  PartlyFrozen() {
    const ValueId rows = layer("table", ops::embedding(),
                               {feed("tokens", {2}, DType::i32), parameter("table.w", {5, 3})});
    const ValueId shifted = layer("shift", ops::add(), {rows, parameter("shift.w", {2, 3})});
    const ValueId fixed = layer("fixed", ops::dense(),
                                {shifted, parameter("fixed.w", {3, 3}), parameter("fixed.b", {3})});
    program.output("y", dense("learns", fixed, 2));
    graph.variables.back().rule = ops::blend(0, 1);
    ops::mix_precision(program, DType::bf16);
  }
};

TEST_CASE_METHOD(PartlyFrozen, "frozen matrices are read in 16 bits, or widened for their reader") {
  ops::store_frozen_in_half(graph, DType::bf16);
  CHECK(text_from("variables") == R"(
variables:
  table.w   bfloat16[5,3], parameter
  shift.w   bfloat16[2,3], parameter
  fixed.w   bfloat16[3,3], parameter
  fixed.b   float32[3], parameter
  learns.w  float32[2,3], parameter
forward:
  table   %1 = embedding(%tokens, table.w) -> float32[2,3]
  shift   %2 = widen(shift.w) -> float32[2,3]
  shift   %3 = add(%1, %2) -> float32[2,3]
  fixed   %4 = round(%3) -> bfloat16[2,3]
  fixed   %5 = dense(%4, fixed.w, fixed.b) -> bfloat16[2,3]
  learns  %6 = round(learns.w) -> bfloat16[2,3]
  learns  %7 = dense(%5, %6) -> bfloat16[2,2]
  learns  %8 = widen(%7) -> float32[2,2]
outputs:
  y  %8
)");
}

TEST_CASE_METHOD(PartlyFrozen, "frozen matrices lie apart and aligned, and have no rounded copy") {
  ops::store_frozen_in_half(graph, DType::bf16);
  keep_rounded_weights(graph);
  const Plan plan = make_plan(graph, cpu_model(), {});
  REQUIRE(plan.rounded.size() == 1);
  CHECK(plan.rounded[0].floats == plan.flat.variables.back());
  int64_t end = plan.flat.variables.back().end;
  for (const VariableId id : {0, 1, 2}) {
    const Range floats = plan.flat.half_variables[id];
    CHECK(floats.begin >= end);
    CHECK(floats.begin * sizeof(float) % arena_alignment == 0);
    CHECK(floats.size() == ceil_div(element_count(graph.variables[id].shape), 2));
    end = floats.end;
  }
}

TEST_CASE_METHOD(PartlyFrozen, "the source of an average stays in fp32") {
  declare({.name = "average", .shape = {3, 3}, .role = Variable::Role::average, .source = 2});
  ops::store_frozen_in_half(graph, DType::bf16);
  CHECK(graph.variables[0].dtype == DType::bf16);
  CHECK(graph.variables[2].dtype == DType::f32);
}

}  // namespace
}  // namespace convoy
