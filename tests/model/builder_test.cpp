// The gradients that a Builder contributes, in graphs that no job file can describe.
#include "convoy/model/builder.h"

#include "convoy/ops/elementwise.h"
#include "convoy/ops/ops.h"
#include "convoy/ops/sequences.h"
#include "convoy/ops/update_rules.h"
#include "convoy/plan/plan.h"
#include "support/catch.h"

using namespace convoy;

namespace {

class GeneralGradients {
 protected:
  GeneralGradients() { builder.use.optimizer = ops::blend(1, 1); }

  ValueId parameter(const char* name, const Shape& shape = {4}) {
    return builder.parameter(name, shape, constant(1));
  }

  ValueId stopped(ValueId x) { return builder.apply(ops::stop_gradient(), {x}); }

  void differentiate_sum_of(ValueId y) {
    const ValueId loss = builder.apply(ops::sum({}), {y});
    builder.add_gradients(loss, builder.apply(ops::fill({1}, 1), {}));
  }

  /// The ops that compute the contributions, once the planner has accepted those.
  std::vector<std::string> contributing_ops() {
    ops::fuse_views(builder.program());
    graph.phases.push_back(builder.phase());
    make_plan(graph, cpu_model(), {});
    const Program& program = graph.phases[0].program;
    return transformed(program.contributions(), [&](const Contribution& contribution) {
      return program.producer(contribution.value)->op->name();
    });
  }

  Graph graph;
  Builder builder{graph, Mode::train, 0};
};

}  // namespace

TEST_CASE_METHOD(GeneralGradients, "a parameter that no gradient reaches stays as it is") {
  differentiate_sum_of(builder.apply(ops::add(), {parameter("a"), stopped(parameter("b"))}));
  CHECK(contributing_ops().at(1) == "fill");
  CHECK(transformed(graph.variables, &Variable::lr_scale) == std::vector<float>{1, 0});
}

TEST_CASE_METHOD(GeneralGradients, "nothing is contributed if no gradient reaches any parameter") {
  differentiate_sum_of(stopped(parameter("a")));
  CHECK(builder.program().contributions().empty());
}

TEST_CASE_METHOD(GeneralGradients, "two parameters with the same gradient each get a copy") {
  differentiate_sum_of(builder.apply(ops::add(), {parameter("a"), parameter("b")}));
  CHECK(contributing_ops().size() == 2);
}

TEST_CASE_METHOD(GeneralGradients,
                 "a tied table learns from whichever of its uses has a gradient") {
  const bool stops_lookup = GENERATE(false, true);
  const ValueId tokens = builder.feed({"tokens", {}, DType::i32});
  const ValueId rows = builder.apply(ops::embedding(), {tokens, parameter("table", {4, 4})});
  const ValueId tile = builder.read_tiles("table", 4)[0];
  differentiate_sum_of(builder.apply(
      ops::dense(), {stops_lookup ? stopped(rows) : rows, stops_lookup ? tile : stopped(tile)}));
  CHECK(contributing_ops() ==
        std::vector<std::string>{stops_lookup ? "dense_weight_gradient" : "embedding_gradient"});
  CHECK(graph.variables[0].lr_scale == 1);
}
